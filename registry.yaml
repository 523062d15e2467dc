# One line per architecture. The key is the GGUF file's `general.architecture`.
gemma4:     {plugin: gemma4}
gpt-oss:    {plugin: gpt_oss}
granitemoe: {plugin: qwen3moe}
qwen2moe:   {plugin: qwen2moe}
qwen3moe:   {plugin: qwen3moe}
