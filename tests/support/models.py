"""The real model and tokenizer classes, tiny and random. One letter is one token, so lengths are exact."""

import string

import tokenizers
import torch
import transformers as hf

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings

WIDTH = 16
FAMILIES = ["bert", "camembert", "longformer", "xlnet", "modernbert"]

_CHARACTERS = string.ascii_lowercase + string.digits + ".,:;[]*-"
_SIZE = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
# Large weights, or every state would be nearly the same and a wrong vector would pass.
_SIZE["initializer_range"] = 0.3


def _wordpiece():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_CHARACTERS, *(f"##{c}" for c in _CHARACTERS)]
    return hf.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})


def _unigram(specials):
    pieces = ["▁", *_CHARACTERS, *(f"▁{c}" for c in _CHARACTERS)]
    return [(token, 0.0) for token in specials] + [(piece, -1.0) for piece in pieces]


def _byte_pairs():
    merges = [("Ġ", c) for c in _CHARACTERS]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *_CHARACTERS, *map("".join, merges)]
    return hf.RobertaTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, merges=merges)


def _parts(family, positions):
    if family == "bert":
        tokenizer = _wordpiece()
        return tokenizer, hf.BertConfig(max_position_embeddings=positions, **_SIZE)
    if family == "camembert":
        tokenizer = hf.CamembertTokenizer(vocab=_unigram(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]))
        return tokenizer, hf.CamembertConfig(max_position_embeddings=positions + 2, **_SIZE)
    if family == "longformer":
        return _byte_pairs(), hf.LongformerConfig(
            max_position_embeddings=positions + 2, attention_window=8, **_SIZE
        )
    if family == "xlnet":
        tokenizer = hf.XLNetTokenizer(
            vocab=_unigram(["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>"])
        )
        return tokenizer, hf.XLNetConfig(
            d_model=WIDTH, n_layer=2, n_head=2, d_inner=32, initializer_range=0.3
        )
    if family == "qwen3":  # a decoder, whose tokenizer adds no special token
        tokenizer = _byte_pairs()
        tokenizer = hf.TokenizersBackend(tokenizer_object=tokenizer.backend_tokenizer, pad_token="<pad>")
        tokenizer.backend_tokenizer.post_processor = None
        return tokenizer, hf.Qwen3Config(
            max_position_embeddings=positions, num_key_value_heads=2, head_dim=8, **_SIZE
        )
    tokenizer = _wordpiece()
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    ids = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3, "pad_token_id": 0}
    return tokenizer, hf.ModernBertConfig(
        max_position_embeddings=positions, local_attention=8, **ids, **_SIZE
    )


def save_tiny_model(folder, family="bert", positions=512, seed=0):
    tokenizer, config = _parts(family, positions)
    config.vocab_size, config.pad_token_id = len(tokenizer), tokenizer.pad_token_id
    torch.manual_seed(seed)
    hf.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_static_model(folder, texts, width=WIDTH, seed=0):
    """As sentence-transformers saves one: the words of these texts, and a token for all others."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Normalize
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["[UNK]"], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    torch.manual_seed(seed)
    modules = [StaticEmbedding(tokenizer, embedding_dim=width), Normalize()]
    SentenceTransformer(modules=modules, device="cpu").save(str(folder), create_model_card=False)
    return str(folder)


def recipe_for(model, encoder="bert_te_sliding", **options):
    return Recipe.of(ENCODERS[encoder], Checkpoint.resolve(model), EncodingSettings(**options))


def sentence_of(tokens, start=0):
    """A sentence of exactly this many tokens, for any of the tiny tokenizers."""
    return " ".join(string.ascii_lowercase[(start + i * i + i // 7) % 26] for i in range(tokens))
