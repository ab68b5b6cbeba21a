"""What every driver imports."""

import transformers.models.bert.modeling_bert
import transformers.models.xlnet.modeling_xlnet  # noqa: F401

import longnote.engine.encoding.actors
import longnote.tasks.embed.command
import longnote.tasks.identify.command
import longnote.tasks.pretrain.command  # noqa: F401
