//! RFC 8785 canonical JSON and a strict JSON reader.
