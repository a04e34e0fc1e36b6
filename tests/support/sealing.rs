//! Gives state that a test has changed a checksum that holds.

use xxhash_rust::xxh3::xxh3_64;

/// The Arrow stream of some state, and the version of its format.
pub fn unsealed(state: &[u8]) -> (&[u8], u32) {
    let (rest, trailer) = state.split_at(state.len() - 20);
    let version = u32::from_le_bytes(*trailer.first_chunk().unwrap());
    let length = u64::from_le_bytes(*rest.last_chunk().unwrap());
    (if version < 3 { rest } else { &rest[..length as usize] }, version)
}

/// Ends a stream, which is under a MiB long, as `docs/state-format.md` says.
pub fn sealed(stream: &[u8], version: u32) -> Vec<u8> {
    let mut trailer = Vec::new();
    if version >= 3 {
        trailer.extend(stream.chunks(4096).flat_map(|block| xxh3_64(block).to_le_bytes()));
        trailer.extend([i64::MIN, i64::MAX, stream.len() as i64].map(i64::to_le_bytes).concat());
    }
    trailer.extend(version.to_le_bytes());
    let all = [stream, &trailer].concat();
    let checksum = match version {
        1 => xxh3_64(&all),
        2 => xxh3_64(&xxh3_64(&all).to_le_bytes()),
        _ => xxh3_64(&trailer),
    };
    [&all[..], &checksum.to_le_bytes(), b"KEYFOLD\n"].concat()
}
