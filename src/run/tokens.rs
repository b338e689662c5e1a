//! The tokens of one headless turn, added up from what its harness has recorded.

use anyhow::Result;

use crate::harness::{Decoded, Opened, RequestTokens, Tokens};
use crate::store::Replica;

/// The tokens of the requests that the native session has gained since `before` was read. `None` if
/// the harness has recorded none, or if they cannot be read.
pub fn since(before: &Replica) -> Option<Tokens> {
    total(&requests(before.open()).ok()?)
}

fn requests(transcript: Result<Opened>) -> Result<Vec<RequestTokens>> {
    let mut found = Vec::new();
    for decoded in transcript?.findings() {
        if let Decoded::Usage { request: Some(request), .. } = decoded? {
            found.push(request);
        }
    }
    Ok(found)
}

/// Of several records of one request, the last has the final figures.
fn total(requests: &[RequestTokens]) -> Option<Tokens> {
    let is_final = |(at, request): &(usize, &RequestTokens)| {
        request.id.is_none() || requests[at + 1..].iter().all(|later| later.id != request.id)
    };
    let finals = requests.iter().enumerate().filter(is_final);
    finals.map(|(_, request)| request.tokens).reduce(Tokens::plus)
}
