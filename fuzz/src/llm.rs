//! The gateway's readers of a call to an LLM and of its answer.

#![allow(dead_code, reason = "the gateway uses more of its files")]

#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/estimate.rs"]
mod estimate;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/extra_chunk.rs"]
mod extra_chunk;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/include_usage.rs"]
mod include_usage;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/json.rs"]
mod json;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/key.rs"]
mod key;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/reader.rs"]
mod reader;
#[path = "../../crates/ropeline-cli/src/serve/gateway/llm/usage.rs"]
mod usage;

use bytes::Bytes;
use serde_json::Value;

use self::{estimate::Estimate, extra_chunk::ExtraChunk, include_usage::Splice, reader::Reader};

/// An answer counts the same however it is split, and nothing is added to it.
pub fn answer(data: &[u8]) {
    read_in_pieces(data);
    read_in_pieces(&[b"data: ", data, b"\n\n"].concat());
}

fn read_in_pieces(data: &[u8]) {
    let [whole, pieces, bytes] = [usize::MAX, 7, 1].map(|size| {
        let (mut reader, mut extra, mut passed) = (Reader::new(), ExtraChunk::default(), Vec::new());
        for piece in data.chunks(size) {
            passed.extend(extra.filter(&Bytes::copy_from_slice(piece), &mut reader));
        }
        passed.extend(extra.release());
        assert!(passed == data || passed.len() < data.len() && data.contains(&b'{'));
        reader.tokens(Estimate { input: 500, max_output: 2000 }, true, true)
    });
    assert_eq!([pieces, bytes], [whole; 2]);
}

/// An estimate is bounded by the body's length, and asking for usage changes nothing else in the body.
pub fn request(data: &[u8]) {
    read_request(data);
    read_request(&[br#"{"stream":true,"stream_options":"#, data, b"}"].concat());
}

fn read_request(data: &[u8]) {
    assert!(Estimate::of(data).input <= data.len() as u64);
    let Some(Splice { part, text }) = Splice::of("/v1/completions", data) else { return };
    let Ok(mut expected) = serde_json::from_slice::<Value>(data) else { return };
    expected["stream_options"]["include_usage"] = true.into();
    let spliced = [&data[..part.start], text.as_bytes(), &data[part.end..]].concat();
    assert_eq!(serde_json::from_slice::<Value>(&spliced).unwrap(), expected);
}
