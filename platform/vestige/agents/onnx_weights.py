"""The weights that an ONNX file keeps in other files, as PyTorch does by default in `agent.onnx.data`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vestige_analysis.errors import UserError

LOCATION = "location"  # the key under which a tensor names its file


def files_of(path: Path) -> list[Path]:
    """An agent's file, and if it is ONNX, then the files that hold its weights."""
    if (model := _model(path)) is None:
        return [path]
    return [path, *sorted({_file_of(tensor, path) for tensor in _external_tensors(model)})]


def self_contained(path: Path) -> bytes:
    """The content of an agent's file, with any weights from other files put inside it."""
    model = _model(path)
    if model is None or not (tensors := list(_external_tensors(model))):
        return path.read_bytes()
    for tensor in tensors:
        file, entries = _file_of(tensor, path), _entries(tensor)
        size, offset = file.stat().st_size, int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise UserError(f"{file} is cut short, or does not hold the weights of {path.name}")
        with file.open("rb") as weights:
            weights.seek(offset)
            tensor.raw_data = weights.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model.SerializeToString()


def _model(path: Path) -> Any:
    """None if it cannot name another file, so that such an agent needs ONNX Runtime alone."""
    if path.suffix.lower() != ".onnx" or LOCATION.encode() not in (content := path.read_bytes()):
        return None
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise UserError(f"finding the weights of {path.name} needs the ONNX library: pip install onnx") from None
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise UserError(f"{path.name} is damaged, or is not an ONNX file") from None


def _external_tensors(message: Any) -> Iterator[Any]:
    """Tensors also lie in attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(child)


def _entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _file_of(tensor: Any, path: Path) -> Path:
    location = _entries(tensor).get(LOCATION, "")
    file = path.parent / location
    folders = path.parent.resolve(), path.resolve().parent  # a download cache links both files into one other folder
    if not any(map(file.resolve().is_relative_to, folders)):
        raise UserError(f"{path.name} names weights outside its own folder, at {location}, and those are never read")
    if not file.is_file():
        raise UserError(f"{path.name} keeps its weights in {location}, which is missing: copy that file beside it")
    return file
