"""One run in each file format: a look-up that works, then two parallel calls, the second of which fails."""

import json

C1, C2 = {"claim_id": "C1"}, {"claim_id": "C2"}
STEPS = [("get_claim", C1, {"amount": 5}, False), ("notify", C1, "sent", False), ("notify", C2, "Error: no", True)]
TURNS = [[(0, *STEPS[0])], [(1, *STEPS[1]), (2, *STEPS[2])]]
USER = {"role": "user", "content": "Handle the claims."}


def text(result):
    return result if isinstance(result, str) else json.dumps(result)


def at(second):
    return f"2026-01-02T03:04:{second:02d}Z"


def start(n):
    return 1 if n == 0 else 3


def anthropic():
    yield USER
    for turn in TURNS:
        yield {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": f"t{n}", "name": tool, "input": args} for n, tool, args, *_ in turn],
        }
        yield {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": f"t{n}",
                    "content": [{"type": "text", "text": text(result)}],
                    "is_error": error,
                }
                for n, _, _, result, error in reversed(turn)
            ],
        }


def responses():
    yield USER
    for turn in TURNS:
        yield {"type": "reasoning", "summary": []}
        yield from (
            {"type": "function_call", "call_id": f"t{n}", "name": tool, "arguments": json.dumps(args)}
            for n, tool, args, *_ in turn
        )
        yield from (
            {"type": "function_call_output", "call_id": f"t{n}", "output": text(result)} for n, _, _, result, _ in turn
        )


def tau2():
    yield {"role": "user", "tool_calls": [{"id": "u", "name": "check_phone", "arguments": {}, "requestor": "user"}]}
    yield {"role": "tool", "id": "u", "content": "on", "requestor": "user", "error": False}
    for turn in TURNS:
        yield {
            "role": "assistant",
            "tool_calls": [{"id": f"t{n}", "name": tool, "arguments": args} for n, tool, args, *_ in turn],
        }
        yield from (
            {"role": "tool", "id": f"t{n}", "content": text(result), "error": error} for n, _, _, result, error in turn
        )


def halftrace():
    yield {**USER, "metadata": {"state_amnesia": {"role": "plant", "fact_id": "f", "fact": "blue"}}}
    for turn in TURNS:
        yield {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": f"t{n}", "name": tool, "args": args} for n, tool, args, *_ in turn],
        }
        yield {
            "role": "tool",
            "tool_results": [
                {"tool_call_id": f"t{n}", "name": tool, "result": result, "is_error": error}
                for n, tool, _, result, error in turn
            ],
        }


def gemini():
    for turn in TURNS:
        yield {"role": "model", "parts": [{"functionCall": {"name": tool, "args": args}} for _, tool, args, *_ in turn]}
        yield {
            "role": "user",
            "parts": [{"functionResponse": {"name": tool, "response": result}} for _, tool, _, result, _ in turn],
        }


def claude_code():
    yield {"type": "summary", "summary": "Claims", "leafUuid": "x"}
    for number, message in enumerate(anthropic()):
        for block in message["content"] if isinstance(message["content"], list) else [message["content"]]:
            body = {
                "id": f"m{number}",
                "role": message["role"],
                "content": block if isinstance(block, str) else [block],
            }
            yield {"type": message["role"], "sessionId": "s", "parentUuid": None, "message": body}


def langsmith(flat):
    calls = [
        {
            "id": f"r{n}",
            "name": tool,
            "run_type": "tool",
            "inputs": {"input": repr(args)} if n else args,
            "outputs": {"output": result},
        }
        | {"error": "boom" if error else None, "start_time": at(start(n)), "end_time": at(start(n) + 1)}
        for n, (tool, args, result, error) in enumerate(STEPS)
    ]
    root = {"id": "root", "name": "agent", "run_type": "chain", "start_time": at(0), "end_time": at(9)}
    if flat:
        return [*({**call, "trace_id": "root", "parent_run_id": "root"} for call in reversed(calls)), root]
    return [
        {**root, "child_runs": [{"name": "step", "run_type": "chain", "start_time": at(0), "child_runs": calls[::-1]}]}
    ]


def langfuse():
    for n, (tool, args, result, error) in enumerate(STEPS):
        yield {
            **{
                "id": f"o{n}",
                "traceId": "t",
                "type": "TOOL",
                "name": tool,
                "input": json.dumps(args),
                "output": result,
            },
            **{"level": "ERROR" if error else "DEFAULT", "startTime": at(start(n)), "endTime": at(start(n) + 1)},
        }


def jaeger():
    yield {"spanID": "f", "operationName": "task", "startTime": 1, "duration": 10**7, "processID": "p"}
    for n, (tool, args, result, error) in enumerate(STEPS):
        tags = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "error": error}
        tags |= {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": text(result)}
        yield {
            **{"spanID": f"{n + 1}", "references": [{"refType": "CHILD_OF", "spanID": "f"}], "processID": "p"},
            **{
                "startTime": start(n) * 10**6,
                "duration": 10**6,
                "tags": [{"key": k, "value": v} for k, v in tags.items()],
            },
        }


EXPORTS = {
    "Anthropic": [{"system": "Be careful.", "messages": [*anthropic()]}],
    "OpenAI Responses": [{"model": "m", "input": [*responses()]}],
    "tau2": [
        {"info": {}, "simulations": [{"id": "s", "task_id": 1, "reward_info": {"reward": 1.0}, "messages": [*tau2()]}]}
    ],
    "halftrace": [{"id": "h", "metadata": {}, "turns": [*halftrace()]}],
    "Gemini": [{"contents": [*gemini()]}],
    "Claude Code": [*claude_code()],
    "Codex": [
        {"type": "session_meta", "payload": {"id": "s"}},
        *({"type": "response_item", "payload": item} for item in responses()),
    ],
    "LangSmith tree": langsmith(flat=False),
    "LangSmith list": langsmith(flat=True),
    "Langfuse": [{"trace": {"id": "t"}, "observations": [*langfuse()]}],
    "Jaeger": [{"data": [{"traceID": "abc", "spans": [*jaeger()], "processes": {"p": {"serviceName": "s"}}}]}],
}
