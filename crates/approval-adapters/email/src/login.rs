//! Logging in to the relay, with a password or an access token.

use approval_core::{Credentials, Failure, Secret};
use lettre::transport::smtp::{
    Error,
    authentication::{Credentials as Pair, Mechanism},
    client::AsyncSmtpConnection as Connection,
    commands::Auth,
    response::{Response, Severity},
};

use crate::{
    failure::{TLS_FAILED, expect},
    relay::{Login, Proof},
};

impl Login {
    /// The password, or an access token.
    pub async fn secret(&self, credentials: &Credentials) -> Result<Secret, Failure> {
        match &self.proof {
            Proof::Password(password) => Ok(password.clone()),
            Proof::Token(tokens, client) => tokens.token(client, credentials).await,
        }
    }

    /// Drops a token that the relay refused, and says whether a new one could help.
    pub fn rejected(&self, failure: &Failure) -> bool {
        let (Proof::Token(tokens, _), "smtp-535") = (&self.proof, failure.code.as_str()) else { return false };
        tokens.forget();
        true
    }

    pub async fn present(&self, connection: &mut Connection, secret: &Secret) -> Result<(), Failure> {
        // lettre would send the secret either way.
        if !connection.is_encrypted() {
            return Err(Failure::refused(TLS_FAILED, "the connection is not encrypted, so the login was not tried"));
        }
        let (kind, mechanisms): (_, &[_]) = match self.proof {
            Proof::Password(_) => ("smtp.password", &[Mechanism::Plain, Mechanism::Login]),
            Proof::Token(..) => ("an OAuth token", &[Mechanism::Xoauth2]),
        };
        let pair = Pair::new(self.user.expose().to_owned(), secret.expose().to_owned());
        let reply = match connection.server_info().get_auth_mechanism(mechanisms) {
            Some(Mechanism::Xoauth2) => xoauth2(connection, pair).await,
            Some(_) => connection.auth(mechanisms, &pair).await,
            None => {
                let message = format!("the relay offers no login with {kind}; see which kind the provider takes");
                return Err(Failure::refused("smtp-protocol-error", message));
            }
        };
        expect(format_args!("the login with smtp.user and {kind}"), reply, Severity::PositiveCompletion)
    }
}

/// Google answers a bad token with a challenge, and gives its verdict only after an empty line. lettre gives up there.
async fn xoauth2(connection: &mut Connection, pair: Pair) -> Result<Response, Error> {
    let reply = connection.command(Auth::new(Mechanism::Xoauth2, pair, None)?).await?;
    if reply.has_code(334) { connection.command("\r\n").await } else { Ok(reply) }
}
