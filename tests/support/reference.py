"""What the vectors should be: a plain, unbatched transformers loop that shares no code with longnote.

It takes sentences from blank lines, and windows from the tokenizer's own overflow.
"""

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer


def pool(vectors, pooling):
    mean, maximum = np.mean(vectors, axis=0), np.max(vectors, axis=0)
    return {"avg": mean, "max": maximum, "mean_max": np.concatenate([mean, maximum])}[pooling]


class Reference:
    def __init__(self, model):
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model = AutoModel.from_pretrained(model).eval()

    def note(self, text, encoder="bert_te_sliding", pooling="mean_max", window=512, stride=None):
        by_sentence = encoder.endswith(("_sliding", "_sentences"))
        overlap = window - self.tokenizer.num_special_tokens_to_add() - (stride or window // 2)
        segments = []
        for unit in text.split("\n\n") if by_sentence else [text]:
            windows = self.tokenizer(
                unit,
                return_token_type_ids=self.model.config.model_type == "xlnet",
                truncation=True,
                max_length=window,
                stride=overlap,
                return_overflowing_tokens=True,
            )
            del windows["overflow_to_sample_mapping"]
            for i in range(len(windows["input_ids"]) if encoder.endswith("_sliding") else 1):
                inputs = {name: torch.tensor([values[i]]) for name, values in windows.items()}
                segments.append(self._segment(inputs, encoder, pooling))
        return pool(segments, pooling)

    def _segment(self, inputs, encoder, pooling):
        is_cls = inputs["input_ids"] == self.tokenizer.cls_token_id
        if encoder == "longformer" and self.model.config.model_type == "longformer":
            inputs["global_attention_mask"] = is_cls.long()
        with torch.no_grad():
            states = self.model(**inputs).last_hidden_state[0]
        return states[is_cls[0]][0].numpy() if "cls" in encoder else pool(states.numpy(), pooling)
