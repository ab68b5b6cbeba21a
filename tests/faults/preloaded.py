"""What every driver imports."""

import transformers.models.bert.modeling_bert
import transformers.models.xlnet.modeling_xlnet  # noqa: F401

import longnote.pipeline.embed
import longnote.pipeline.identify
import longnote.pipeline.pretrain  # noqa: F401
