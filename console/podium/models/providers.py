"""Where each provider's key and address are found."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    label: str
    keys: tuple[str, ...] = ()
    """Variables that may hold the key; the first is the usual one."""
    bases: tuple[str, ...] = ()
    """Variables that may hold a base URL."""
    url: str = ""
    """Its OpenAI-compatible address, if the `openai_chat` adapter serves it."""
    self_hosted: bool = False
    needs_key: bool = False
    suggested: str = ""
    """The model that the first-run screen offers."""

    @property
    def direct(self) -> bool:
        return bool(self.url) or self.self_hosted


def _hosted(
    label: str, stem: str, suggested: str = "", url: str = "", also: tuple[str, ...] = ()
) -> Provider:
    bases = (f"{stem}_BASE_URL", f"{stem}_API_BASE")
    return Provider(label, (f"{stem}_API_KEY", *also), bases, url, needs_key=True, suggested=suggested)


def _own(label: str, stem: str, url: str = "") -> Provider:
    return Provider(label, (f"{stem}_API_KEY",), (f"{stem}_API_BASE",), url, self_hosted=True)


PROVIDERS = {
    "anthropic": _hosted("Anthropic", "ANTHROPIC", "anthropic/claude-sonnet-5-5"),
    "openai": _hosted("OpenAI", "OPENAI", "openai/gpt-6.2-sol", "https://api.openai.com/v1"),
    "gemini": _hosted("Google Gemini", "GEMINI", "gemini/gemini-3.8-flash", also=("GOOGLE_API_KEY",)),
    "openrouter": _hosted(
        "OpenRouter", "OPENROUTER", "openrouter/openai/gpt-6.2-sol", "https://openrouter.ai/api/v1"
    ),
    "deepseek": _hosted("DeepSeek", "DEEPSEEK", "deepseek/deepseek-v4-pro", "https://api.deepseek.com/v1"),
    "xai": _hosted("xAI", "XAI", "xai/grok-4.7"),
    "mistral": _hosted("Mistral", "MISTRAL", "mistral/mistral-large-latest"),
    "groq": _hosted("Groq", "GROQ", "groq/openai/gpt-oss-120b"),
    "cerebras": _hosted("Cerebras", "CEREBRAS", "cerebras/gpt-oss-120b"),
    "moonshot": _hosted("Moonshot", "MOONSHOT", "moonshot/kimi-k3"),
    "together_ai": _hosted("Together AI", "TOGETHERAI", also=("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY")),
    "fireworks_ai": _hosted("Fireworks", "FIREWORKS_AI", also=("FIREWORKS_API_KEY", "FIREWORKSAI_API_KEY")),
    "perplexity": _hosted("Perplexity", "PERPLEXITYAI", also=("PERPLEXITY_API_KEY",)),
    "cohere_chat": _hosted("Cohere", "COHERE", also=("CO_API_KEY",)),
    "azure": Provider("Azure OpenAI", ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY"), ("AZURE_API_BASE",)),
    "bedrock": Provider("Amazon Bedrock", ("AWS_BEARER_TOKEN_BEDROCK",)),
    "huggingface": Provider("Hugging Face", ("HF_TOKEN", "HUGGINGFACE_API_KEY"), ("HF_API_BASE",)),
    "ollama": _own("Ollama", "OLLAMA", "http://localhost:11434"),
    "ollama_chat": _own("Ollama", "OLLAMA", "http://localhost:11434"),
    "llama.cpp": _own("llama.cpp", "LLAMA_CPP", "http://127.0.0.1:8080/v1"),
    "llamafile": _own("llamafile", "LLAMAFILE", "http://127.0.0.1:8080/v1"),
    "lm_studio": _own("LM Studio", "LM_STUDIO", "http://localhost:1234/v1"),
    "hosted_vllm": _own("vLLM", "HOSTED_VLLM"),
}

_AWS = {
    "aws_access_key_id": "AWS_ACCESS_KEY_ID",
    "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "aws_session_token": "AWS_SESSION_TOKEN",
    "aws_region_name": "AWS_REGION_NAME",
    "aws_profile_name": "AWS_PROFILE",
}
_SETTINGS = {
    "azure": {"api_version": "AZURE_API_VERSION", "azure_ad_token": "AZURE_AD_TOKEN"},
    "bedrock": _AWS,
    "sagemaker": _AWS,
    "vertex_ai": {
        "vertex_project": "VERTEXAI_PROJECT",
        "vertex_location": "VERTEXAI_LOCATION",
        "vertex_credentials": "VERTEXAI_CREDENTIALS",
    },
}


def provider(name: str, key_variable: str = "") -> Provider:
    """A listed provider, or one that follows litellm's naming convention."""
    stem = name.upper().replace("-", "_")
    return PROVIDERS.get(name) or Provider(name, (key_variable or f"{stem}_API_KEY",), (f"{stem}_API_BASE",))


def first_set(variables: tuple[str, ...], env: Mapping[str, str]) -> str:
    """The name of the first variable that has a value, or an empty string."""
    return next((name for name in variables if env.get(name, "").strip()), "")


def cloud_settings(name: str, env: Mapping[str, str]) -> dict[str, str]:
    """Arguments for what litellm would read from `os.environ`, where values from `.env` never go."""
    return {
        argument: env[variable] for argument, variable in _SETTINGS.get(name, {}).items() if env.get(variable)
    }
