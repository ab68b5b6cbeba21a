"""Products of bytes with 8-bit weights, by the library that is fast on this CPU."""

import os
import platform
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

# AVX2 adds two neighbouring products in 16 bits. With this bound on a pair of weights it cannot overflow, so
# every CPU computes the same sums. Rounding may add one.
_LARGEST_PAIR = 127

# From bytes, (tokens, inputs), to (tokens, outputs).
Product = Callable[[Tensor], Tensor]


def weight_steps(weight: Tensor) -> Tensor:
    """The quantisation step for each row of a weight matrix. Of a pair, only weights of one sign add up."""
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    sizes = torch.cat([weight.abs().amax(1, keepdim=True), pairs.abs_()], dim=1)
    return sizes.amax(1).clamp(min=1e-12) / _LARGEST_PAIR


def has_onednn() -> bool:
    """Whether torch has fast 8-bit kernels here. pyproject.toml installs ONNX Runtime where it has not."""
    return platform.machine() in ("x86_64", "AMD64")


def integer_product(
    weight: Tensor, steps: Tensor, bias: Tensor, gelu: bool = False, dtype: torch.dtype = torch.float32
) -> Product:
    """Multiplies by the int8 `weight`, scales each output by its step, adds the bias, and applies any GELU."""
    return (_in_onednn if has_onednn() else _in_onnx_runtime)(weight, steps, bias, gelu, dtype)


def _in_onednn(weight: Tensor, steps: Tensor, bias: Tensor, gelu: bool, dtype: torch.dtype) -> Product:
    """One kernel does it all, on weights that are laid out for it once."""
    return partial(
        torch.ops.onednn.qlinear_pointwise.default,
        x_scale=1.0,
        x_zero_point=0,
        qw=torch.ops.onednn.qlinear_prepack(weight, None),
        w_scale=steps,
        w_zero_point=torch.zeros(len(steps), dtype=torch.int64),
        bias=bias,
        output_scale=1.0,
        output_zero_point=0,
        output_dtype=dtype,
        post_op_name="gelu" if gelu else "none",
        post_op_args=[],
        post_op_algorithm="none" if gelu else "",
    )


def _in_onnx_runtime(weight: Tensor, steps: Tensor, bias: Tensor, gelu: bool, dtype: torch.dtype) -> Product:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import. Otherwise the runtime reports to its makers
    import onnx.parser
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller imported it first
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>
        product (uint8[tokens, inputs] levels) => (float[tokens, outputs] result) <float one = {{1}}> {{
            sums = com.microsoft.MatMulIntegerToFloat(levels, weight, one, steps, , , bias)
            result = {"com.microsoft.Gelu" if gelu else "Identity"}(sums)
        }}
    """)
    for name, constant in {"weight": weight.T, "steps": steps, "bias": bias}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(constant.numpy(), name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # A model has dozens of these sessions, which must not each hold on to cores and memory.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda levels: torch.from_numpy(session.run(None, {"levels": levels.numpy()})[0]).to(dtype)
