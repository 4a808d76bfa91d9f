use std::{fs, path::PathBuf, thread, time::Duration};

use approval_adapters::Email;
use approval_core::{
    ActionKey, Code, Decision, OwnerGesture, OwnerKey, Payload, Proposal, Refusal, Timestamp, Value, json,
    log::{Commit, Draft, Event, event},
};
use approval_workspace::{
    agent_side::HostCall,
    history::{Cursor, Filter, Format, History, Page},
};

use crate::scratch::{Scratch, alice, bot};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn mail(to: &str, subject: &str) -> Payload {
    Payload::new(&json!({"from": "me@example.org", "to": [to], "subject": subject, "body": "Hello"})).unwrap()
}

fn parse(pairs: Pairs) -> Result<Filter, Refusal> {
    Filter::parse(pairs.iter().copied(), Timestamp::from_millis(0))
}

fn page(history: &History, pairs: Pairs) -> Page {
    history.page(&parse(pairs).unwrap(), Cursor::Newest, 1000).unwrap()
}

fn keys(page: &Page) -> Vec<&str> {
    page.rows.iter().map(|row| row.past.action.key.as_str()).collect()
}

impl Scratch {
    fn ask(&self, key: &str, to: &str, subject: &str) -> ActionKey {
        let mut proposal = Proposal::new(mail(to, subject));
        proposal.key = Some(key.parse().unwrap());
        self.workspace.gate.propose(&bot(), &Email::default(), &proposal).unwrap().key
    }

    fn found(&self, pairs: Pairs) -> String {
        keys(&page(&self.workspace.history(), pairs)).join(" ")
    }

    fn exported(&self, format: Format) -> String {
        self.workspace
            .history()
            .export(&Filter::default(), format, str::to_owned)
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    fn index_file(&self) -> PathBuf {
        let mut files = self.workspace.host.state.read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.find(|path| path.extension().is_some_and(|it| it == "search")).unwrap()
    }

    /// As anybody who can write the log could.
    fn forge(&self, key: Option<&ActionKey>, event: impl Into<Event>) {
        let draft = Draft::new("human:alice".parse().unwrap(), event);
        let draft = key.into_iter().fold(draft, |draft, key| draft.task(key.clone().into()).action_key(key.clone()));
        let append = self.workspace.gate.store().commit(&mut |ledger| {
            let mut commit = Commit::default();
            commit.records.push(draft.clone().chain(ledger.head(), ledger.now()).unwrap());
            commit
        });
        append.unwrap();
    }
}

#[test]
fn each_filter_narrows_and_follows_the_log() {
    let scratch = Scratch::attested();
    let gate = &scratch.workspace.gate;
    let ann = scratch.ask("ann", "Ann@example.org", "Deposit for ΟΔΟΣ 5");
    let joann = scratch.ask("joann", "joann@example.org", "Deposit");
    scratch.ask("cy", "cy@example.net", "Hello");
    for (text, expected) in [
        ("ANN@example.org", "ann"),
        ("ann", "joann ann"),
        ("@example.net", "cy"),
        ("posit  joann@", "joann"),
        ("οδος", "ann"),
        ("5", "ann"),
        ("deposit cy@", ""),
        ("recipients", ""),
    ] {
        assert_eq!(scratch.found(&[("text", text)]), expected, "{text}");
    }

    let ben = OwnerGesture::assert_the_owner_is_present("human:ben".parse().unwrap(), "cli").unwrap();
    gate.reject(&ben, &Decision::on(joann)).unwrap();
    let granted = gate.grant(&alice(), &Decision::on(ann)).unwrap().action;
    let (at, day) = (granted.records.last().unwrap().ts(), Duration::from_secs(86_400));
    let [today, tomorrow, before] = [at, at + day, at - 2 * day].map(|time| format!("{:.10}", time.to_string()));
    for (pairs, expected) in [
        (&[("approver", "alice")][..], "ann"),
        (&[("approver", "human:ben"), ("text", "deposit")], "joann"),
        (&[("state", "requested")], "cy"),
        (&[("state", "rejected")], "joann"),
        (&[("agent", "bot"), ("class", "communicate.*")], "ann joann cy"),
        (&[("agent", "Bot"), ("approver", "Human:ALICE")], "ann"),
        (&[("agent", "other")], ""),
        (&[("class", "communicate.em")], ""),
        (&[("verdict", "ok")], ""),
        (&[("since", &today), ("until", &today), ("state", "granted")], "ann"),
        (&[("since", &tomorrow)], ""),
        (&[("until", &before)], ""),
    ] {
        assert_eq!(scratch.found(pairs), expected, "{pairs:?}");
    }
}

#[test]
fn text_is_found_as_people_paste_and_type_it_and_an_address_only_whole() {
    let scratch = Scratch::attested();
    let id = scratch.ask("k1", "María Pérez <maria@example.org>", "Cafe\u{301} Müller, İstanbul").short_id();
    scratch.ask("k2", "maria@example.org.uk", "می\u{200c}خواهم कुल ISPARTA");
    for (text, expected) in [
        ("maria@example.org", "k1"),
        ("<maria@example.org>", "k1"),
        ("Pérez, María <maria@example.org>, café", "k1"),
        ("María <maria@example.org> rent", ""),
        ("maria@example.org,", "k1"),
        ("mailto:maria@example.org\u{200f}.", "k1"),
        ("@example.org.uk", "k2"),
        ("maria@example", "k2 k1"),
        ("café muller istanbul", "k1"),
        ("میخواهم ısparta", "k2"),
        ("कल", ""),
        ("k2", "k2"),
        (&id, "k1"),
        (&id[..7], ""),
    ] {
        assert_eq!(scratch.found(&[("text", text)]), expected, "{text}");
    }
}

#[test]
fn a_row_shows_why_it_was_found() {
    let scratch = Scratch::attested();
    let mail = json!({
        "from": "me@example.org", "to": "a@example.org", "bcc": "maria@example.org",
        "reply_to": ["b@example.org", "desk@example.org"], "subject": "Rent", "body": "Hello",
    });
    let proposal = Proposal::new(Payload::new(&mail).unwrap());
    let key = scratch.workspace.gate.propose(&bot(), &Email::default(), &proposal).unwrap().key;
    for (text, first, matched) in [
        ("maria@example.org rent", "maria@", None),
        ("desk@example.org", "a@", Some("reply_to: desk@example.org, b@example.org")),
        ("me@example.org rent", "a@", Some("from: me@example.org")),
        (key.as_str(), "a@", Some("its id")),
    ] {
        let row = page(&scratch.workspace.history(), &[("text", text)]).rows.remove(0);
        assert!(row.target.unwrap().starts_with(first), "{text}");
        assert_eq!(row.matched.as_deref(), matched);
    }
}

#[test]
fn a_patchs_target_is_its_files() {
    let scratch = Scratch::attested();
    let patch = "*** Begin Patch\n*** Update File: src/a\n+needle\n*** Delete File: b\n*** End Patch";
    let call = json!({"host": "codex", "tool": "apply_patch", "cwd": "/w", "input": {"command": patch}});
    let mut proposal = Proposal::new(Payload::new(&call).unwrap());
    proposal.class = Some("files.write".parse().unwrap());
    scratch.workspace.gate.propose(&bot(), &HostCall, &proposal).unwrap();
    let row = page(&scratch.workspace.history(), &[("text", "needle")]).rows.remove(0);
    assert_eq!((row.target.as_deref(), row.matched.as_deref()), (Some("src/a, b"), Some("its payload")));
}

#[test]
fn a_filter_that_is_not_understood_is_refused_with_what_is_valid() {
    for (pairs, advice) in [
        (&[("stat", "failed")][..], "text, agent, approver"),
        (&[("stat", "")], "text, agent, approver"),
        (&[("text", "\u{200f},")], "a word"),
        (&[("state", "done")], "executed, failed"),
        (&[("verdict", "fine")], "ok, denied, waiting"),
        (&[("since", "2026-02-30")], "2026-01-31"),
        (&[("approver", "agent:bot")], "human:NAME"),
        (&[("agent", "a b")], "agent:NAME"),
        (&[("class", "*.email")], "communicate.email"),
        (&[("since", "1d"), ("until", "2d")], "swap"),
        (&[("text", &"x".repeat(513))], "512"),
    ] {
        let refusal = parse(pairs).unwrap_err();
        assert!(refusal.code == Code::Usage && refusal.message.contains(advice), "{refusal}");
    }
}

#[test]
fn an_edited_mail_is_one_row_and_stays_its_agents() {
    let scratch = Scratch::attested();
    let decision = Decision::on(scratch.ask("original", "wrong@example.org", "Deposit"));
    let edited = mail("right@example.org", "Deposit");
    scratch.workspace.gate.grant_edited(&alice(), &decision, &Email::default(), &edited).unwrap();
    for pairs in [&[][..], &[("agent", "bot"), ("approver", "alice")]] {
        let rows = page(&scratch.workspace.history(), pairs).rows;
        let told: Vec<_> = rows.iter().map(|row| (row.target.as_deref(), row.decision())).collect();
        assert_eq!(told, [(Some("right@example.org"), Some("edited"))]);
    }
    assert_eq!(scratch.found(&[("text", "wrong@example.org")]) + &scratch.found(&[("state", "rejected")]), "");
    assert_eq!(scratch.found(&[("state", "replaced")]), "original");
    assert_eq!(page(&scratch.workspace.history(), &[("text", "original")]).rows[0].decision(), Some("edited"));
}

#[test]
fn pages_lead_both_ways_and_an_export_has_every_action_once_while_the_log_moves() {
    let scratch = Scratch::attested();
    let asked: Vec<_> =
        (0..150).map(|number| scratch.ask(&format!("k{number}"), "a@example.org", &format!("Mail {number}"))).collect();
    let history = scratch.workspace.history();
    for filter in [Filter::default(), parse(&[("text", "mail")]).unwrap()] {
        let at = |cursor| history.page(&filter, cursor, 60).unwrap();
        let first = at(Cursor::Newest);
        let second = at(Cursor::Before(first.older.unwrap()));
        let third = at(Cursor::Before(second.older.unwrap()));
        let listed = [keys(&first), keys(&second), keys(&third)].concat();
        assert!(listed.into_iter().eq(asked.iter().rev().map(ActionKey::as_str)));
        assert_eq!((first.newer, third.older), (None, None));
        assert_eq!(keys(&at(Cursor::After(third.newer.unwrap()))), keys(&second));
        assert_eq!(keys(&at(Cursor::After(second.newer.unwrap()))), keys(&first));
    }

    let mut export =
        history.export(&parse(&[("text", "mail")]).unwrap(), Format::Json, str::to_owned).unwrap().map(Result::unwrap);
    let begun = export.next().unwrap();
    for key in [&asked[0], &asked[149]] {
        scratch.workspace.gate.reject(&alice(), &Decision::on(key.clone())).unwrap();
    }
    let file: Value = serde_json::from_str(&(begun + &export.collect::<String>())).unwrap();
    let actions = file["actions"].as_array().unwrap();
    assert_eq!((actions.len(), &actions[149]["state"]), (150, &json!("rejected")));
}

#[test]
fn in_a_spreadsheet_an_agents_text_stays_text() {
    let scratch = Scratch::attested();
    assert_eq!(serde_json::from_str::<Value>(&scratch.exported(Format::Json)).unwrap()["actions"], json!([]));
    let subjects = ["=1+1", "+1", "-1", "@SUM(A1)", "007", "a;=1+1", "Plain, \"quoted\" Zoë"];
    for (number, subject) in subjects.iter().enumerate().rev() {
        scratch.ask(&format!("={number}"), "-a@example.org", subject);
    }
    let file = scratch.exported(Format::Csv);
    let rows: Vec<_> = csv::Reader::from_reader(file.as_bytes()).into_records().map(Result::unwrap).collect();
    let written: Vec<_> = rows.iter().map(|row| &row[6]).collect();
    assert_eq!(written, ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "'007", "a;'=1+1", subjects[6]]);
    assert_eq!((&rows[0][1], &rows[0][5]), ("'=0", "'-a@example.org"));
    rows[0][0].parse::<Timestamp>().unwrap();
    assert!(scratch.exported(Format::Json).contains(r#""subject":"=1+1""#));
}

#[test]
fn the_index_keeps_nothing_of_a_pruned_payload() {
    let scratch = Scratch::empty();
    scratch.write_policy("defaults: { autonomy: manual }\npayload_retention: 1ms");
    let gate = &scratch.workspace.gate;
    gate.attest(&alice()).unwrap();
    gate.reject(&alice(), &Decision::on(scratch.ask("old", "ann@example.org", "Deposit"))).unwrap();
    scratch.ask("open", "ann@example.org", "Rent");
    let servers = scratch.workspace.private_history(gate);
    let both = || [&servers, &scratch.workspace.history()].map(|history| page(history, &[("text", "ann@example.org")]));
    assert!(both().iter().all(|page| keys(page) == ["open", "old"] && !page.lacks_payloads));
    // The first sketch follows the header, and ends with its text and a checksum.
    let text_is_blank = || fs::read(scratch.index_file()).unwrap()[176..248].iter().all(|&byte| byte == 0);
    assert!(!text_is_blank());

    thread::sleep(Duration::from_millis(2));
    assert_eq!(scratch.workspace.prune().unwrap().len(), 1);
    assert!(text_is_blank());
    assert!(both().iter().all(|page| keys(page) == ["open"] && page.lacks_payloads));
    assert_eq!(page(&servers, &[("state", "rejected")]).rows[0].target, None);
    assert_eq!(scratch.found(&[("text", "old")]), "old");
}

#[test]
fn an_index_that_is_damaged_missing_or_unwritable_changes_no_answer() {
    let scratch = Scratch::attested();
    scratch.ask("ann", "ann@example.org", "Deposit");
    let search = || assert_eq!(scratch.found(&[("text", "ann@example.org")]), "ann");
    search();
    let (path, whole) = (scratch.index_file(), fs::read(scratch.index_file()).unwrap());
    let other = Scratch::attested();
    other.ask("ben", "ben@example.org", "Rent");
    other.found(&[("text", "rent")]);
    for damaged in [[&whole[..128], &[0; 128]].concat(), whole[..200].into(), fs::read(other.index_file()).unwrap()] {
        fs::write(&path, damaged).unwrap();
        search();
        assert_eq!(fs::read(&path).unwrap(), whole);
    }
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    search();
}

#[test]
fn neither_a_payload_that_was_away_nor_a_false_pruning_hides_a_row() {
    let scratch = Scratch::attested();
    scratch.ask("ann", "ann@example.org", "Deposit");
    let hash = mail("ann@example.org", "Deposit").hash();
    let stored = scratch.workspace.paths.data.join(format!("payloads/{hash}.json"));
    let search = || page(&scratch.workspace.history(), &[("text", "ann@example.org")]);
    fs::rename(&stored, stored.with_extension("away")).unwrap();
    assert!(search().rows.is_empty() && search().lacks_payloads);
    fs::rename(stored.with_extension("away"), &stored).unwrap();
    assert_eq!(keys(&search()), ["ann"]);
    scratch.forge(None, event::PayloadPruned::default().payload_hash(hash));
    assert_eq!(keys(&search()), ["ann"]);
}

#[test]
fn an_unsigned_record_names_no_decider_and_gives_no_verdict() {
    let mut scratch = Scratch::attested();
    scratch.workspace.gate = scratch.workspace.gate.clone().with_owner_key(OwnerKey::generate().unwrap());
    scratch.workspace.gate.attest(&alice()).unwrap();
    let (signed, forged) = (scratch.ask("signed", "a@example.org", "1"), scratch.ask("forged", "a@example.org", "2"));
    scratch.workspace.gate.reject(&alice(), &Decision::on(signed)).unwrap();
    scratch.forge(Some(&forged), event::Rejected::default());
    scratch.forge(Some(&forged), event::Reviewed::default().verdict("ok".to_owned()));
    assert_eq!(scratch.found(&[("state", "rejected")]), "forged signed");
    assert_eq!(scratch.found(&[("approver", "alice")]), "signed");
    assert_eq!(scratch.found(&[("verdict", "ok")]), "");
    let action = scratch.workspace.gate.action(&forged).unwrap();
    assert_eq!(action.inert, [action.records.last().unwrap().seq()]);
}

#[test]
fn a_servers_index_is_in_no_file_that_another_process_can_name() {
    let scratch = Scratch::attested();
    scratch.ask("ann", "ann@example.org", "Deposit");
    let (state, data) = (&scratch.workspace.host.state, &scratch.workspace.paths.data);
    let files = || [state, data].map(|folder| folder.read_dir().unwrap().count());
    let (before, history) = (files(), scratch.workspace.private_history(&scratch.workspace.gate));
    assert_eq!(keys(&page(&history, &[("text", "ann@")])), ["ann"]);
    assert_eq!(files(), before);
}
