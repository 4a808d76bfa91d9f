//! Puts the credential that a policy's `auth` names on a request.

use approval_core::{Credentials, Failure, Secret, policy::Auth};

use crate::{Request, TokenSource, request::basic_login};

/// Keep one for as long as its `auth` stands, since it holds the access token.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Authorizer {
    auth: Option<Auth>,
    tokens: TokenSource,
}

impl Authorizer {
    /// `name` starts the code of each failure.
    pub fn new(name: &str, auth: Option<Auth>) -> Self {
        Self { auth, tokens: TokenSource::new(name) }
    }

    /// Lets the token endpoint use the private CA in the credential of this name.
    #[must_use]
    pub fn with_ca(mut self, credential: Option<String>) -> Self {
        self.tokens.ca = credential;
        self
    }

    /// No failure is unknown, since the request has not left.
    pub async fn authorize(&self, request: Request, credentials: &Credentials) -> Result<Request, Failure> {
        let basic = |request: Request, user: &str, password: Secret| {
            credentials.redact(&basic_login(user, &password));
            request.basic(user, &password)
        };
        Ok(match &self.auth {
            None => request,
            Some(Auth::Bearer { token }) => request.bearer(&credentials.get(token)?),
            Some(Auth::Basic { user, password }) => basic(request, user, credentials.get(password)?),
            Some(Auth::BasicKey { secret_user, password }) => {
                let password = password.as_ref().map_or(Ok(Secret::new("")), |name| credentials.get(name))?;
                basic(request, credentials.get(secret_user)?.expose(), password)
            }
            Some(Auth::Header { name, prefix, value }) => {
                request.secret_header(name, &Secret::new(format!("{prefix}{}", credentials.get(value)?.expose())))
            }
            Some(Auth::OAuth2(client)) => request.bearer(&self.tokens.token(client, credentials).await?),
        })
    }

    /// For a precheck or a probe: gets an access token if one is needed, so that a bad secret fails before the spend.
    pub async fn prepare(&self, credentials: &Credentials) -> Result<(), Failure> {
        if let Some(Auth::OAuth2(client)) = &self.auth {
            self.tokens.token(client, credentials).await?;
        }
        Ok(())
    }

    /// For a 401: drops the access token, and says whether one more try, which gets a new one, could help.
    pub fn rejected(&self) -> bool {
        self.tokens.forget();
        matches!(self.auth, Some(Auth::OAuth2(_)))
    }
}
