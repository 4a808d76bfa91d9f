//! Links and sessions. Each is a ticket that a vault key authenticates, so any server with the vault knows it.

use std::time::Duration;

use approval_core::{
    Actor, ActorKind, Code, Digest, OwnerKey, Refusal, Timestamp, json,
    log::{Clock, Commit, SystemClock},
};
use approval_workspace::Unlocked;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::Site;

pub const LINK_LIFE: Duration = Duration::from_secs(10 * 60);
/// Long enough to reach a colleague in another time zone.
pub const ENROLMENT_LIFE: Duration = Duration::from_secs(24 * 3600);
pub const SESSION_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Mixed into the key, so that changing it ends every login.
const SALT: &str = "approval.web.salt";
const ADDRESS: &str = "approval.web.url";
/// Followed by a ticket's id. The value is the time at which the ticket would have lapsed.
const SPENT: &str = "approval.web.spent.";

pub struct Logins(Unlocked);

#[derive(Clone)]
pub struct Ticket {
    id: String,
    until: Timestamp,
    pub human: Actor,
    /// The record that last ended this person's logins, when the ticket was made.
    since: u64,
    /// For a session: whether a passkey opened it.
    pub by_passkey: bool,
}

/// What a ticket that opens a session, once, is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Link,
    Enrolment,
    /// It is what a passkey signs to log in, and names nobody.
    Challenge,
}

#[derive(Clone)]
pub struct Session {
    pub ticket: Ticket,
    /// The secret part of its pages' paths. A browser sends a cookie to every port of a host, but only under the
    /// cookie's path, so another server there neither receives the cookie nor could use it.
    pub secret_path: String,
    /// What its forms carry.
    pub form_token: String,
}

pub(super) struct Login {
    pub session: Session,
    pub cookie: String,
    /// What lets the browser's next login end this one. It opens nothing.
    pub ender: String,
}

struct Key(Hmac<Sha256>);

impl Logins {
    pub fn new(unlocked: Unlocked) -> Self {
        Self(unlocked)
    }

    /// A link that logs `human` in once, at `url` and nowhere else.
    pub fn link(&self, url: &str, human: &Actor) -> Result<String, Refusal> {
        let site = Site::parse(url)?;
        Ok(format!("{}/login/{}", site.origin, self.ticket(&site, Purpose::Link, human)?))
    }

    /// A link with which `human` enrols one passkey.
    pub fn enrolment_link(&self, url: &str, human: &Actor) -> Result<String, Refusal> {
        let site = Site::parse(url)?;
        Ok(format!("{}/login/enrol/{}", site.origin, self.ticket(&site, Purpose::Enrolment, human)?))
    }

    pub(super) fn ticket(&self, site: &Site, purpose: Purpose, human: &Actor) -> Result<String, Refusal> {
        if human.kind() != ActorKind::Human {
            return Err(Refusal::new(Code::ActorNotHuman, format!("only a human can log in, and {human} is not one")));
        }
        let life = if matches!(purpose, Purpose::Enrolment) { ENROLMENT_LIFE } else { LINK_LIFE };
        Ok(self.key(site)?.write(purpose.name(), &Ticket::new(human.clone(), life, self.since(human)?.unwrap_or(0))?))
    }

    /// Ends every session, and voids every link.
    pub fn end_all(&self) -> Result<(), Refusal> {
        let salt = random()?;
        self.0.vault.update(|entries| entries.set(SALT, &salt))
    }

    /// Where a server last said that its inbox is.
    pub fn announced(&self) -> Result<Option<String>, Refusal> {
        self.entry(ADDRESS)
    }

    pub(super) fn announce(&self, site: &Site) -> Result<(), Refusal> {
        if self.announced()?.as_ref() == Some(&site.origin) {
            return Ok(());
        }
        self.note_in_vault(ADDRESS, &site.origin)
    }

    /// A ticket that is still good. Looking does not spend it.
    pub(super) fn invited(&self, site: &Site, purpose: Purpose, text: &str) -> Result<Option<Ticket>, Refusal> {
        self.unspent(self.key(site)?.read(purpose.name(), text, SystemClock.now()))
    }

    /// Call it only once a ticket was spent for `human`. It ends the sessions of `enders`.
    pub(super) fn log_in(
        &self,
        site: &Site,
        human: &Actor,
        by_passkey: bool,
        enders: &[String],
    ) -> Result<Login, Refusal> {
        let ticket =
            Ticket { by_passkey, ..Ticket::new(human.clone(), SESSION_LIFE, self.since(human)?.unwrap_or(0))? };
        let key = self.key(site)?;
        for ender in enders {
            if let Some(earlier) = self.unspent(key.read("ender", ender, SystemClock.now()))? {
                self.spend(&earlier)?;
            }
        }
        let (cookie, ender) = (key.write("session", &ticket), key.write("ender", &ticket));
        Ok(Login { session: key.session(ticket), cookie, ender })
    }

    /// The session of `secret_path`. Another server on the host can add cookies, so any of them may be the right one.
    pub(super) fn session(
        &self,
        site: &Site,
        secret_path: &str,
        cookies: &[String],
    ) -> Result<Option<Session>, Refusal> {
        let key = self.key(site)?;
        let tickets = cookies.iter().filter_map(|cookie| key.read("session", cookie, SystemClock.now()));
        let found = tickets.map(|ticket| key.session(ticket)).find(|session| same(&session.secret_path, secret_path));
        Ok(self.unspent(found.map(|session| session.ticket))?.map(|ticket| key.session(ticket)))
    }

    /// False if it was spent already. The store, which replicas share, settles a race. The vault remembers too,
    /// because an agent can delete a file store's marks.
    pub(super) fn spend(&self, ticket: &Ticket) -> Result<bool, Refusal> {
        let (mark, mut known) = (ticket.mark(), Ok(true));
        self.0.gate.store().commit(&mut |ledger| {
            known = ledger.payload(&Digest::of(&mark)).map(|found| found.is_some());
            let mut commit = Commit::default();
            commit.payloads.extend(matches!(known, Ok(false)).then(|| mark.clone().into_bytes()));
            commit
        })?;
        self.note_in_vault(&format!("{SPENT}{}", ticket.id), &ticket.until.to_string())?;
        Ok(!known?)
    }

    fn unspent(&self, ticket: Option<Ticket>) -> Result<Option<Ticket>, Refusal> {
        let Some(ticket) = ticket else { return Ok(None) };
        let is_spent = self.entry(&format!("{SPENT}{}", ticket.id))?.is_some()
            || self.0.gate.payload(Digest::of(ticket.mark()))?.is_some();
        Ok((!is_spent && self.since(&ticket.human)? == Some(ticket.since)).then_some(ticket))
    }

    /// `None` for somebody who was removed.
    fn since(&self, human: &Actor) -> Result<Option<u64>, Refusal> {
        let person = self.0.gate.roster()?.people.remove(human.id()).unwrap_or_default();
        Ok((!person.is_removed).then_some(person.logins_ended_at))
    }

    /// A replica's vault may be mounted read-only, and must still log people in.
    fn note_in_vault(&self, name: &str, value: &str) -> Result<(), Refusal> {
        let has_lapsed = |until: &str| until.parse().is_ok_and(|until: Timestamp| until < SystemClock.now());
        let noted = self.0.vault.update(|entries| {
            let lapsed = entries.iter().filter(|(name, until)| name.starts_with(SPENT) && has_lapsed(until));
            for name in lapsed.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
                entries.remove(&name);
            }
            entries.set(name, value)
        });
        noted.or_else(|refusal| if refusal.code == Code::Io { Ok(()) } else { Err(refusal) })
    }

    /// From the signing key, so that copies of a vault agree without being written.
    fn key(&self, site: &Site) -> Result<Key, Refusal> {
        let unprotected = || Refusal::new(Code::VaultRefused, "a login needs a signing key; run `approval protect`");
        let owner = self.0.owner_key.as_ref().map(OwnerKey::to_secret).ok_or_else(unprotected)?;
        let salt = self.entry(SALT)?.unwrap_or_default();
        let keyed = Hmac::new_from_slice(owner.expose().as_bytes());
        let keyed = keyed.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?;
        Ok(Key(keyed.chain_update(format!("approval/web-login/v1\n{salt}\n{}\n", site.name_in_logins()))))
    }

    fn entry(&self, name: &str) -> Result<Option<String>, Refusal> {
        self.0.vault.read(|entries| entries.get(name).map(str::to_owned))
    }
}

impl Purpose {
    fn name(self) -> &'static str {
        match self {
            Self::Link => "link",
            Self::Enrolment => "enrolment",
            Self::Challenge => "challenge",
        }
    }
}

impl Ticket {
    fn new(human: Actor, life: Duration, since: u64) -> Result<Self, Refusal> {
        Ok(Self { id: random()?, until: SystemClock.now() + life, human, since, by_passkey: false })
    }

    fn mark(&self) -> String {
        json!({"spent_login": self.id}).to_string()
    }
}

impl Key {
    fn write(&self, purpose: &str, Ticket { id, until, human, since, by_passkey }: &Ticket) -> String {
        let body = format!("{id}.{:x}.{}.{since}.{}", until.millis(), hex::encode(human.id()), u8::from(*by_passkey));
        format!("{body}.{}", self.tag(purpose, &body))
    }

    fn read(&self, purpose: &str, text: &str, now: Timestamp) -> Option<Ticket> {
        let (body, _) = text.rsplit_once('.').filter(|(body, tag)| same(tag, &self.tag(purpose, body)))?;
        // The first release's tickets end after the name.
        let parts: Vec<_> = body.split('.').chain(["0", "0"]).collect();
        let [id, until, name, since, by_passkey] = *parts.first_chunk()?;
        let until = Timestamp::from_millis(i64::from_str_radix(until, 16).ok()?);
        let human = format!("human:{}", String::from_utf8(hex::decode(name).ok()?).ok()?).parse().ok()?;
        (now < until).then_some(Ticket {
            id: id.into(),
            until,
            human,
            since: since.parse().ok()?,
            by_passkey: by_passkey == "1",
        })
    }

    fn session(&self, ticket: Ticket) -> Session {
        Session { secret_path: self.tag("room", &ticket.id), form_token: self.tag("form", &ticket.id), ticket }
    }

    /// 128 bits, which keeps a link short.
    fn tag(&self, purpose: &str, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(format!("{purpose}\n{text}")).finalize().into_bytes()[..16])
    }
}

pub(super) fn same(secret: &str, other: &str) -> bool {
    secret.as_bytes().ct_eq(other.as_bytes()).into()
}

pub(super) fn random() -> Result<String, Refusal> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Refusal::new(Code::Io, format!("no random numbers: {error}")))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_only_as_written_for_its_purpose_and_until_its_time() {
        let [key, other] = [b"one", b"two"].map(|secret| Key(Hmac::new_from_slice(secret).unwrap()));
        let ticket = Ticket::new("human:zoë".parse().unwrap(), LINK_LIFE, 0).unwrap();
        let (text, before) = (key.write("link", &ticket), ticket.until - Duration::from_millis(1));
        assert_eq!(key.read("link", &text, before).unwrap().human, ticket.human);
        assert!(key.read("link", &text, ticket.until).is_none());
        assert!(key.read("session", &text, before).is_none());
        assert!(other.read("link", &text, before).is_none());
        assert!(key.read("link", &text.replace(&hex::encode("zoë"), &hex::encode("bob")), before).is_none());
    }
}
