"""Reads the one frame of a DICOM file, with pydicom and its decoder plug-ins."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxdgp.data.images import gdcm_worker
from jaxdgp.data.images.faults import Unreadable, check_size
from jaxdgp.data.images.scans import Scan, Span, float_scan, span_of, to_bytes
from jaxdgp.errors import InputError, import_extra

_RADIOGRAPHS = ("CR", "DX", "MG", "XA", "RF", "PX", "IO", "RG")
# Their values have no unit: they vary with the exposure or the coil, and the window follows them.
_RELATIVE = (*_RADIOGRAPHS, "MR", "US")
# Scanners fill the corners, outside their field of view, with anything below air.
_AIR = -1024
# GDCM, which needs a process of its own, is the last resort. Only it reads JPEG Lossless.
_PLUGINS = ("pyjpegls", "pylibjpeg", "pillow", "pydicom", "gdcm")


def read_dicom(path: Path, deep: bool) -> np.ndarray | Scan:
    """8-bit pixels over the format's range; or with ``deep``, a scan if it holds more than they."""
    pydicom = import_extra("pydicom", "dicom", f"Reading {path.name}")
    record = pydicom.dcmread(path, force=True)
    if "Rows" not in record or not any("PixelData" in element.keyword for element in record):
        is_dicom = record.preamble or "SOPClassUID" in record
        raise Unreadable(
            "it is a DICOM file without an image, or cut off"
            if is_dicom
            else "it is not a DICOM file"
        )
    if (frames := str(record.get("NumberOfFrames") or 1)).lstrip("+0") not in ("", "1"):
        raise Unreadable(f"it has {frames} frames; save each as an image")
    check_size(record.Columns, record.Rows)
    stored = _stored_values(pydicom, record)
    if record.PhotometricInterpretation == "PALETTE COLOR":
        bits = record.RedPaletteColorLookupTableDescriptor[2]
        colours = pydicom.pixels.apply_color_lut(stored, record)
        # pydicom reads a plain palette as little-endian, whatever the file is.
        if deep and not record.original_encoding[1] and "RedPaletteColorLookupTableData" in record:
            colours = colours.byteswap()
        return to_bytes(colours, 2**bits - 1)
    if stored.dtype.kind == "f":
        return _physical(pydicom, record, float_scan(stored))
    black = -(2 ** (record.BitsStored - 1)) if record.PixelRepresentation else 0
    inverted = record.PhotometricInterpretation == "MONOCHROME1"
    plain = Scan(stored, (black, black + 2**record.BitsStored - 1), inverted=inverted)
    if deep and stored.ndim == 2:
        scan = _physical(pydicom, record, plain)
        if scan.whole != (0, 255):
            return scan
    return plain.show(None)


def _stored_values(pydicom: Any, record: Any) -> np.ndarray:
    if "TransferSyntaxUID" not in record.file_meta:
        # Old archives hold the bare dataset, with no header to name its encoding.
        implicit, little = record.original_encoding
        uid = pydicom.uid
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        record.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = record.file_meta.TransferSyntaxUID
    if not syntax.is_compressed:
        return pydicom.pixels.pixel_array(record)
    available = pydicom.pixels.get_decoder(syntax).available_plugins
    if not available:
        raise InputError(
            f"{record.filename} is compressed as {syntax.name}, and no decoder for that is "
            'installed. In your jaxdgp checkout, run: pip install ".[dicom]"'
        )
    faults = []
    for plugin in (name for name in _PLUGINS if name in available):
        try:
            if plugin == "gdcm":
                return gdcm_worker.decode(Path(record.filename))
            return pydicom.pixels.pixel_array(record, decoding_plugin=plugin)
        except RuntimeError as error:
            faults.append(str(error).splitlines()[-1].strip())
    raise Unreadable(f"its {syntax.name} data cannot be decoded ({faults[0]})")


def _physical(pydicom: Any, record: Any, plain: Scan) -> Scan:
    """A scan's stored values, rescaled, with the window that its file suggests."""
    rescale = _holder(record, "PixelValueTransformationSequence")
    # pydicom needs both, and anonymisers leave either blank.
    rescale.RescaleSlope = rescale.get("RescaleSlope") or 1
    rescale.RescaleIntercept = rescale.get("RescaleIntercept") or 0
    values = pydicom.pixels.apply_modality_lut(plain.values, rescale)
    black, white = sorted(pydicom.pixels.apply_modality_lut(np.array(plain.whole), rescale))
    modality, suggested = record.get("Modality"), _window(_holder(record, "FrameVOILUTSequence"))
    if modality == "CT":
        values = np.maximum(values.astype(np.float64), _AIR)
    scan = Scan(
        values, (float(black), float(white)), suggested, modality in _RELATIVE, plain.inverted
    )
    # Detectors differ in their number of bits, so a film that uses its range is shown over it.
    if modality in _RADIOGRAPHS and not suggested and scan.fills_format():
        return dataclasses.replace(scan, suggested=scan.whole)
    return scan


def _holder(record: Any, sequence: str) -> Any:
    """Where a file keeps some of its values: enhanced files have a sequence for each kind."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if record.get(groups) and record.get(groups)[0].get(sequence):
            return record.get(groups)[0].get(sequence)[0]
    return record


def _window(holder: Any) -> Span | None:
    """The first of a file's windows."""
    values = [holder.get(key) for key in ("WindowCenter", "WindowWidth")]
    if any(value in (None, "") for value in values):
        return None
    centre, width = (float(np.ravel(value)[0]) for value in values)
    return span_of(centre, width) if width > 0 else None
