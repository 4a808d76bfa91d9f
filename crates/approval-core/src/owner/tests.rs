use std::{sync::Arc, thread};

use approval_log::ManualClock;

use super::*;

const SEND: &str = "email.send";
const OWNER: GestureSurface = GestureSurface::OwnerDirect;

fn clock_at(millis: i64) -> ManualClock {
    ManualClock::new(Timestamp::from_millis(millis))
}

fn store() -> (Approvals, Arc<ManualClock>) {
    let clock = Arc::new(clock_at(0));
    (Approvals::new(clock.clone()), clock)
}

fn mail(body: &str) -> Content {
    Content::new().field("body", body)
}

#[test]
fn no_surface_but_the_owner_grants() {
    let (approvals, clock) = store();
    for surface in
        [GestureSurface::WebPage, GestureSurface::Email, GestureSurface::ChannelMessage, GestureSurface::Document]
    {
        assert_eq!(Approval::grant(surface, SEND, None, Duration::MAX, &*clock), None);
        assert_eq!(approvals.grant(surface, SEND, Some(&mail("a"))), None);
    }
    assert_eq!(approvals.pending_count(), 0);
}

#[test]
fn the_fingerprint_counts_sorts_and_trims_as_javascript_does() {
    let content = Content::new().field("\u{ff5e}", "").field("cc", None).field("😀", "\u{feff} é😀\r\n\u{a0}b\u{85} ");
    assert_eq!(content.fingerprint(), Some(Digest::of("2:😀6:é😀 b\u{85}1:\u{ff5e}0:")));
    assert_eq!(Content::new().field("cc", None).fingerprint(), None);
}

#[test]
fn moving_or_shadowing_a_value_changes_the_fingerprint() {
    for other in [Content::new().field("subject", "a b"), mail("ab"), mail("x").field("body", "a b")] {
        assert_ne!(other.fingerprint(), mail("a b").fingerprint());
    }
}

#[test]
fn each_mismatch_is_named() {
    let (a, b) = (mail("a"), mail("b"));
    let grant = |content| Approval::grant(OWNER, SEND, content, Duration::from_secs(1), &clock_at(0));
    let (bound, weak) = (grant(Some(&a)), grant(None));
    let cases = [
        (&bound, SEND, Some(&a), Clearing::ContentFinding, 999, Ok(())),
        (&weak, SEND, None, Clearing::Action, 0, Ok(())),
        (&None, SEND, None, Clearing::Action, 0, Err("none")),
        (&bound, "post", Some(&a), Clearing::Action, 0, Err("different-action")),
        (&bound, SEND, Some(&a), Clearing::Action, 1000, Err("expired")),
        (&bound, SEND, Some(&a), Clearing::Action, -1, Err("expired")),
        (&bound, SEND, Some(&b), Clearing::Action, 0, Err("different-content")),
        (&bound, SEND, None, Clearing::Action, 0, Err("different-content")),
        (&weak, SEND, None, Clearing::ContentFinding, 0, Err("no-content-binding")),
        (&weak, SEND, Some(&a), Clearing::Action, 0, Err("no-content-binding")),
    ];
    for (row, (approval, action, content, clearing, now, verdict)) in cases.into_iter().enumerate() {
        let checked = check(approval.as_ref(), action, content, clearing, &clock_at(now));
        assert_eq!(checked.map_err(Mismatch::code), verdict, "row {row}");
    }
}

#[test]
fn take_prefers_the_bound_one_and_never_gives_it_without_its_content() {
    let (approvals, _) = store();
    for content in [None, Some(&mail("a")), Some(&mail("b"))] {
        approvals.grant(OWNER, SEND, content);
    }
    assert_eq!(approvals.take("post", Some(&mail("a"))), None);
    assert_eq!(approvals.take(SEND, Some(&mail(" a\n"))).unwrap().fingerprint(), mail("a").fingerprint());
    assert_eq!(approvals.spend(SEND, Some(&mail("a")), Clearing::ContentFinding), Err(Mismatch::NoContentBinding));
    assert_eq!(approvals.take(SEND, Some(&mail("a"))), None);
    assert_eq!(approvals.take(SEND, None), None);
    assert_eq!(approvals.pending_count(), 1);
}

#[test]
fn an_approval_lasts_five_minutes_unless_told_otherwise() {
    let (approvals, clock) = store();
    assert_eq!(approvals.grant(OWNER, SEND, None), Some(Timestamp::from_millis(300_000)));
    approvals.grant_for(OWNER, "post", None, Duration::from_secs(301));
    clock.advance(Duration::from_secs(300));
    assert_eq!(approvals.take(SEND, None), None);
    assert_eq!(approvals.pending_count(), 1);
}

#[test]
fn the_oldest_of_65_gives_way() {
    let (approvals, _) = store();
    for n in 0..65 {
        approvals.grant(OWNER, &n.to_string(), None);
    }
    assert_eq!(approvals.pending_count(), 64);
    assert!(approvals.take("0", None).is_none() && approvals.take("1", None).is_some());
}

#[test]
fn racing_threads_spend_it_once() {
    let (approvals, _) = store();
    approvals.grant(OWNER, SEND, None);
    let spent = thread::scope(|scope| {
        let racers = [(); 16].map(|()| scope.spawn(|| approvals.spend(SEND, None, Clearing::Action)));
        racers.into_iter().filter_map(|racer| racer.join().unwrap().ok()).count()
    });
    assert_eq!(spent, 1);
}
