//! Gives state that a test has changed a checksum that holds.

/// Ends a stream and its version, which are under a MiB long.
pub fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    let hash = xxhash_rust::xxh3::xxh3_64;
    let is_first_format = bytes.ends_with(&1_u32.to_le_bytes());
    let checksum = if is_first_format { hash(&bytes) } else { hash(&hash(&bytes).to_le_bytes()) };
    bytes.extend(checksum.to_le_bytes());
    bytes.extend(b"KEYFOLD\n");
    bytes
}
