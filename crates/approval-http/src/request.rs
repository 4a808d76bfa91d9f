//! Writing a request, in which a value stays a value.

use std::{fmt, time::Duration};

use approval_core::{Failure, Secret};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use serde::Serialize;

use crate::{Answer, Client, NoAnswer, answer::Call};

pub(crate) const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_VALUE.remove(b'/').remove(b':').remove(b'@');
/// These say where a request goes and where it ends.
const OWN_HEADERS: [HeaderName; 3] = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

/// A request that has not been sent. If a part of it cannot be written, sending it is refused and nothing leaves.
#[must_use]
pub struct Request {
    client: Client,
    method: String,
    url: String,
    query: Vec<String>,
    headers: HeaderMap,
    body: Body,
    timeout: Duration,
    is_read_only: bool,
    needs_body: bool,
    flaw: Option<String>,
}

enum Body {
    None,
    Bytes(Vec<u8>),
    #[cfg(feature = "multipart")]
    Parts(reqwest::multipart::Form),
}

impl Request {
    pub(crate) fn new(client: Client, method: &str, path: &str) -> Self {
        let request = Self {
            method: method.into(),
            url: client.settings.base.as_str().into(),
            query: Vec::new(),
            headers: HeaderMap::new(),
            body: Body::None,
            timeout: client.settings.timeout,
            is_read_only: false,
            needs_body: true,
            flaw: None,
            client,
        };
        if path.is_empty() { request } else { request.append(path.trim_start_matches('/'), IN_PATH) }
    }

    /// Replaces the path and query; see [`Base::at`](crate::Base::at).
    #[doc(hidden)]
    pub fn target(self, target: &str) -> Self {
        match self.client.settings.base.at(target) {
            Some(url) => Self { url, query: Vec::new(), ..self },
            None => self.flawed("its path is not one"),
        }
    }

    /// Adds one segment to the path, escaped. It may not be empty, `.` or `..`.
    pub fn segment(self, value: &str) -> Self {
        if value.is_empty() { self.flawed("a segment of its path is empty") } else { self.append(value, IN_VALUE) }
    }

    fn append(mut self, text: &str, escaped: &'static AsciiSet) -> Self {
        let text = utf8_percent_encode(text, escaped).to_string();
        // A URL parser resolves these, however they are escaped.
        if text.split('/').any(|segment| matches!(segment, "." | "..")) {
            return self.flawed("a segment of its path is . or ..");
        }
        self.url = format!("{}/{text}", self.url.trim_end_matches('/'));
        self
    }

    /// Adds a parameter to the query, escaped. Servers log queries, so put a secret in a header if the API allows it.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{}={}", utf8_percent_encode(name, IN_VALUE), utf8_percent_encode(value, IN_VALUE)));
        self
    }

    /// Sets a header, other than `Host`, `Content-Length` and `Transfer-Encoding`.
    pub fn header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.with_header(name, value.as_ref(), false)
    }

    /// Sets a header that holds a secret, and marks it as sensitive.
    pub fn secret_header(self, name: &str, value: &Secret) -> Self {
        self.with_header(name, value.expose(), true)
    }

    /// Sets `Authorization` to a bearer token.
    pub fn bearer(self, token: &Secret) -> Self {
        self.secret_header("authorization", &Secret::new(format!("Bearer {}", token.expose())))
    }

    /// Sets `Authorization` to a user, who may have no colon, and a password.
    pub fn basic(self, user: &str, password: &Secret) -> Self {
        if user.contains(':') {
            return self.flawed("the user's name has a colon");
        }
        self.secret_header("authorization", &Secret::new(format!("Basic {}", basic_login(user, password).expose())))
    }

    fn with_header(mut self, name: &str, value: &str, is_secret: bool) -> Self {
        let Some(name) = HeaderName::try_from(name).ok().filter(|name| !OWN_HEADERS.contains(name)) else {
            return self.flawed("a header's name is not allowed");
        };
        let Ok(mut value) = HeaderValue::try_from(value) else {
            return self.flawed(format!("the value of the header {name} has a line end or a control character"));
        };
        value.set_sensitive(is_secret);
        self.headers.insert(name, value);
        self
    }

    /// Sets the body and its `Content-Type`.
    pub fn body(self, content_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: Body::Bytes(bytes.into()), ..self }.header("content-type", content_type)
    }

    /// Sends `Content-Length: 0`.
    #[doc(hidden)]
    pub fn empty_body(mut self) -> Self {
        self.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(0));
        Self { body: Body::None, ..self }
    }

    /// Sets the body to `value` as JSON.
    pub fn json(self, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(bytes) => self.body("application/json", bytes),
            Err(error) => self.flawed(format!("its body is not JSON: {error}")),
        }
    }

    /// Sets the body to an object as a form, nested as in `metadata[order]=7&items[0][sku]=a`.
    ///
    /// A null, an empty list and an empty object are left out. A nested name may not be empty or hold a bracket.
    pub fn form(self, value: &impl Serialize) -> Self {
        match crate::form::encode(value) {
            Ok(form) => self.body("application/x-www-form-urlencoded", form),
            Err(why) => self.flawed(format!("its body is not a form: {why}")),
        }
    }

    /// Sets the body to `fields` and a text file, which is the field `field`.
    #[cfg(feature = "multipart")]
    #[doc(hidden)]
    pub fn text_file(self, fields: &[(&'static str, &str)], field: &'static str, name: String, text: String) -> Self {
        use reqwest::multipart::{Form, Part};
        let form = fields.iter().fold(Form::new(), |form, &(name, value)| form.text(name, value.to_owned()));
        match Part::text(text).file_name(name).mime_str("text/plain; charset=utf-8") {
            Ok(file) => Self { body: Body::Parts(form.part(field, file)), ..self },
            Err(error) => self.flawed(error.to_string()),
        }
    }

    /// Gives this request a time limit of its own.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Says that it has no effect, so what would be unknown is a certain failure. No method implies this.
    ///
    /// Do not pass on such a failure once `act` has had its effect.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Makes a 2xx an answer even if its body is too long or cut short.
    #[doc(hidden)]
    pub fn status_suffices(self) -> Self {
        Self { needs_body: false, ..self }
    }

    /// Why it cannot be sent, if it cannot.
    #[doc(hidden)]
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_deref()
    }

    fn flawed(mut self, flaw: impl Into<String>) -> Self {
        self.flaw.get_or_insert(flaw.into());
        self
    }

    /// Sends it once. Anything but a 2xx is a failure, as [the table](crate) says.
    pub async fn send(self) -> Result<Answer, Failure> {
        self.exchange().await?.success()
    }

    /// Sends it once, and returns the answer whatever its status.
    pub async fn exchange(self) -> Result<Answer, NoAnswer> {
        let call = Call {
            settings: self.client.settings.clone(),
            is_read_only: self.is_read_only,
            needs_body: self.needs_body,
        };
        match self.build() {
            Ok(request) => Answer::read(request, call).await,
            Err(flaw) => Err(NoAnswer::unwritten(call, flaw)),
        }
    }

    fn build(self) -> Result<reqwest::RequestBuilder, String> {
        self.flaw.map_or(Ok(()), Err)?;
        let method = Method::from_bytes(self.method.as_bytes()).map_err(|error| error.to_string())?;
        let url = if self.query.is_empty() { self.url } else { format!("{}?{}", self.url, self.query.join("&")) };
        let request = self.client.http.request(method, url).headers(self.headers).timeout(self.timeout);
        Ok(match self.body {
            Body::None => request,
            Body::Bytes(bytes) => request.body(bytes),
            #[cfg(feature = "multipart")]
            Body::Parts(form) => request.multipart(form),
        })
    }
}

pub(crate) fn basic_login(user: &str, password: &Secret) -> Secret {
    let login = Secret::new(format!("{user}:{}", password.expose()));
    Secret::new(STANDARD.encode(login.expose()))
}

/// The path, the query and the body may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut request = f.debug_struct("Request");
        request.field("method", &self.method).field("base", &self.client.settings.base).field("headers", &self.headers);
        request.finish_non_exhaustive()
    }
}
