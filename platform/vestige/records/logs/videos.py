"""Copy parts of a video into a new file that holds no other frame."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from vestige_analysis.errors import UserError

Span = tuple[float, float]  # in seconds
CODEC, QUALITY = (
    "libx264",
    {"crf": "12", "g": "2"},
)  # where frames must be compressed again. LeRobot seeks every other one


def copy_spans(source: Path, place: Path, spans: Sequence[Span]) -> list[Span]:
    """The answer is where each lies now. Frames are copied as they are if every cut falls just before a key frame."""
    try:
        import av
    except ImportError:
        raise UserError("cutting episodes out of LeRobot's videos needs PyAV: pip install av") from None
    with av.open(str(source)) as old:
        stream: Any = old.streams.video[0]
        rate = Fraction(stream.average_rate)
        keys = {
            round(packet.pts * stream.time_base * rate): packet.is_keyframe
            for packet in old.demux(stream)
            if packet.size
        }
        frames = [range(round(start * rate), round(end * rate)) for start, end in spans]
        kept = {before: number for number, before in enumerate(sorted(frame for own in frames for frame in own))}
        cuts = [frame for frame in keys if (frame in kept) != (frame - 1 in kept)]
    with av.open(str(source)) as old, av.open(str(place), "w") as new:
        (_copy if all(keys[frame] for frame in cuts) else _encode)(old, new, kept, rate)
    return [(float(kept[own[0]] / rate), float((kept[own[-1]] + 1) / rate)) for own in frames]


def _copy(old: Any, new: Any, kept: dict[int, int], rate: Fraction) -> None:
    stream = old.streams.video[0]
    copy = new.add_stream_from_template(stream, opaque=True)
    copy.time_base = stream.time_base
    for packet in old.demux(stream):
        if packet.size and (frame := round(packet.pts * stream.time_base * rate)) in kept:
            shift = round((frame - kept[frame]) / rate / stream.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
            new.mux(packet)


def _encode(old: Any, new: Any, kept: dict[int, int], rate: Fraction) -> None:
    stream = old.streams.video[0]
    copy = new.add_stream(CODEC, rate, QUALITY, width=stream.width, height=stream.height, pix_fmt="yuv420p")
    for picture in old.decode(stream):
        if (frame := round(picture.time * rate)) in kept:
            picture.pts, picture.time_base = kept[frame], 1 / rate
            new.mux(copy.encode(picture))
    new.mux(copy.encode())
