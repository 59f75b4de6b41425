"""One adapter for each wire format."""

ADAPTERS = {
    "openai_chat": "podium.models.adapters.openai_chat:OpenAIChatAdapter",
    "openai_responses": "podium.models.adapters.openai_responses:OpenAIResponsesAdapter",
    "anthropic": "podium.models.adapters.anthropic_messages:AnthropicAdapter",
    "gemini": "podium.models.adapters.gemini:GeminiAdapter",
    "litellm": "podium.models.adapters.litellm_bridge:LitellmAdapter",
}
"""The `ModelAdapter` for each `Endpoint.api`. Its module is imported on first use, off the event loop."""
