# One line per architecture. The key is the GGUF file's `general.architecture`.
deepseek2:  {plugin: qwen3moe}
gemma4:     {plugin: gemma4}
gpt-oss:    {plugin: gpt_oss}
granitemoe: {plugin: qwen3moe}
llama:      {plugin: qwen3moe}
qwen2moe:   {plugin: qwen2moe}
qwen35moe:  {plugin: hybrid}
qwen3moe:   {plugin: qwen3moe}
