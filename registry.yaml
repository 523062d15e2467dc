# One line per architecture. The key is the GGUF file's `general.architecture`.
deepseek2:  {plugin: qwen3moe, graph: standard}
gemma4:     {plugin: gemma4, graph: standard}
gpt-oss:    {plugin: gpt_oss, graph: keeps_last_block}
granitemoe: {plugin: qwen3moe, graph: standard}
llama:      {plugin: qwen3moe, graph: standard}
qwen2moe:   {plugin: qwen2moe, graph: standard}
qwen35moe:  {plugin: hybrid, graph: standard}
qwen3moe:   {plugin: qwen3moe, graph: standard}
