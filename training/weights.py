"""Writes the files that src/injection/classifier embeds."""

import struct

import torch
from torch import Tensor

from network import SentenceNetwork
from pairs import PairModel

SLOT_BITS, ID_BITS = 18, 17
U64_MASK = (1 << 64) - 1


def hash_piece(piece: str) -> int:
    state = 0xCBF2_9CE4_8422_2325
    for c in piece:
        state = (state ^ ord(c)) * 0x100_0000_01B3 & U64_MASK
    return (state ^ state >> 32) * 0x9E37_79B9_7F4A_7C15 & U64_MASK


def serialize_vocabulary(pieces: list[str], quantized: Tensor) -> bytes:
    """Returns a hash table from piece to ID, then each piece's vector at two values a byte."""
    slots = [0] * (1 << SLOT_BITS)
    for piece_id, key in enumerate(map(hash_piece, pieces)):
        slot = key >> 64 - SLOT_BITS
        while slots[slot]:
            slot = (slot + 1) % len(slots)
        slots[slot] = (key & 0xFFFF_FFFF) >> ID_BITS << ID_BITS | piece_id + 1
    packed = quantized[:, 0::2] | quantized[:, 1::2] << 4
    return struct.pack(f"<{len(slots)}I", *slots) + bytes(packed.flatten().tolist())


def serialize_network(model: SentenceNetwork) -> bytes:
    """Returns width and depth, then each layer's weights (a row for each input) and bias."""
    shape = [model.piece_layer.out_features, len(model.conv_layers)]
    numbers = torch.cat([values.t().flatten() for values in model.parameters()]).tolist()
    return struct.pack(f"<{2 + len(numbers)}f", *shape, *numbers)


def serialize_pairs(model: PairModel) -> bytes:
    """Returns the quantization step, each slot's weight as an i8, then each piece's cluster."""
    table = model.table.weight.detach()[:, 0]
    step = table.abs().max().item() / 127
    steps, clusters = (table / step).round().int().tolist(), model.clusters.tolist()
    return struct.pack(f"<f{len(steps)}b{len(clusters)}H", step, *steps, *clusters)
