"""Text to tokens and back, by llama.cpp's tokenizer and the model's own chat template."""

import ctypes
from typing import Any

import llama_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter


class Vocabulary:
    def __init__(self, model: Any) -> None:
        vocabulary = llama_cpp.llama_model_get_vocab(model)
        assert vocabulary
        self._vocabulary = vocabulary
        self._template = llama_cpp.llama_model_chat_template(model, None)
        self.size: int = llama_cpp.llama_vocab_n_tokens(vocabulary)

    def as_chat(self, text: str) -> str:
        """`text` as a user's message, ready for the answer. Unchanged if the model has no template."""
        if not self._template:
            return text
        start = self._special_text(llama_cpp.llama_vocab_bos(self._vocabulary))
        end = self._special_text(llama_cpp.llama_vocab_eos(self._vocabulary))
        formatter = Jinja2ChatFormatter(self._template.decode(), eos_token=end, bos_token=start)
        prompt = formatter(messages=[{"role": "user", "content": text}]).prompt
        # The tokenizer would add the start token a second time.
        return prompt.removeprefix(start) if llama_cpp.llama_vocab_get_add_bos(self._vocabulary) else prompt

    def tokenize(self, text: str) -> list[int]:
        data = text.encode(errors="replace")

        def into(tokens: Any) -> int:
            return llama_cpp.llama_tokenize(
                self._vocabulary, data, len(data), tokens, len(tokens), True, True
            )

        # Given no room, it returns minus the room that it needs.
        tokens = (llama_cpp.llama_token * -into((llama_cpp.llama_token * 0)()))()
        return tokens[: into(tokens)]

    def piece(self, token: int, special: bool = False) -> bytes:
        def into(buffer: Any) -> int:
            return llama_cpp.llama_token_to_piece(self._vocabulary, token, buffer, len(buffer), 0, special)

        buffer = ctypes.create_string_buffer(-into(ctypes.create_string_buffer(0)))
        into(buffer)
        return buffer.raw

    def ends_text(self, token: int) -> bool:
        return llama_cpp.llama_vocab_is_eog(self._vocabulary, token)

    def _special_text(self, token: int) -> str:
        return self.piece(token, special=True).decode(errors="replace") if token >= 0 else ""
