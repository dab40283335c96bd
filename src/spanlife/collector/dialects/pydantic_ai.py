"""pydantic-ai's earlier formats, and Logfire's placeholders."""

from spanlife.collector.dialects import genai
from spanlife.collector.otlp.raw import RawSpan

MARKERS = frozenset({"logfire.msg", "logfire.span_type", "tool_arguments", "tool_response"})


def rewrite(span: RawSpan) -> None:
    attributes, get = span.attributes, span.attributes.get
    if get("logfire.span_type") == "pending_span":  # announces a span that has yet to end
        attributes.clear()
        span.end = 0
        return
    span.dialect = span.dialect or "pydantic-ai"
    is_agent = "agent_name" in attributes and "model_name" in attributes
    genai.adopt(
        attributes,
        {
            genai.OPERATION: "execute_tool" if genai.TOOL in attributes else "invoke_agent" if is_agent else None,
            genai.AGENT: get("agent_name") if is_agent else None,
            genai.ARGUMENTS: get("tool_arguments"),
            genai.RESULT: get("tool_response"),
        },
    )
