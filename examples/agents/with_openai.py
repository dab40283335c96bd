"""An agent on the OpenAI SDK: MODEL=... spanlife run examples/agents/with_openai.py --quick"""

import json
import os

from openai import OpenAI

from spanlife import Task, benchmark

MODEL, client = os.environ["MODEL"], OpenAI()


@benchmark(suite="claims-intake")
def openai_agent(task: Task) -> None:
    messages = [{"role": "user", "content": task.instructions}]
    while True:
        response = client.chat.completions.create(model=MODEL, messages=messages, tools=task.openai_tools())
        if response.usage:
            task.record_usage(response.usage.prompt_tokens, response.usage.completion_tokens)
        message = response.choices[0].message
        task.say(message.content)
        if not message.tool_calls:
            return
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = task.call(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
