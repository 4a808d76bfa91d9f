//! A file that goes with a payload. A browser saves it or draws it as an image, and never opens it as a page.

use approval_core::{Code, Digest, Refusal, visible};
use axum::{http::header, response::IntoResponse};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::visit::{Answer, Visit};
use crate::enclosure;

const POLICY: &str = "sandbox; default-src 'none'; frame-ancestors 'none'";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn file(visit: &Visit) -> Answer {
    let (view, place) = (visit.view(&visit.key()?)?, visit.required("file")?);
    if view.action.payload_hash != Some(visit.required::<Digest>("payload")?) {
        return Err(Refusal::new(Code::PayloadMismatch, "this link is for other content; reload the page"));
    }
    let gone = || Refusal::new(Code::PayloadUnavailable, "this file is no longer there as it was; reload the page");
    let file = view.reading.and_then(|reading| reading.files.into_iter().nth(place)).ok_or_else(gone)?;
    let headers = [
        (header::CONTENT_TYPE, enclosure::image_type(&file).unwrap_or("application/octet-stream")),
        (header::CONTENT_DISPOSITION, &disposition(&file.name)),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ];
    Ok((headers, file.content.map_err(|_| gone())?).into_response())
}

/// Invisible characters are spelt out, so that the saved name cannot hide its ending.
fn disposition(path: &str) -> String {
    let name = visible(path.rsplit('/').next().unwrap_or_default());
    format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&name, ESCAPED))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stays_one_value_of_the_header() {
        assert_eq!(
            super::disposition("/tmp/é\"; a=b\r\n\u{202e}.exe"),
            "attachment; filename*=UTF-8''%C3%A9%22%3B%20a%3Db%3CU%2B000D%3E%3CU%2B000A%3E%3CU%2B202E%3E.exe"
        );
    }
}
