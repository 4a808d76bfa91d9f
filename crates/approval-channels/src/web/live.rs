//! What keeps an open page fresh: a stream that says when to ask, and the parts that may have changed.

use std::{convert::Infallible, time::Duration};

use approval_core::Code;
use axum::response::{
    Html, IntoResponse,
    sse::{Event, Sse},
};
use maud::html;

use super::{
    frame::Frame,
    page,
    queue::{PAGE_CARDS, Queue},
    status,
    visit::{Answer, Visit},
};

/// Requests lapse without a record, and proxies cut a silent stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// A burst of records makes few events.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const MAX_WATCHED: usize = 200;

/// Each event is the number of the log's last record.
pub fn events(visit: &Visit) -> Answer {
    let stream = futures_util::stream::unfold((visit.clone(), None), |(visit, seen)| async move {
        let head = visit.inbox.0.closing.or(next_head(&visit, seen)).await??;
        Some((Ok::<_, Infallible>(Event::default().data(head.to_string())), (visit, Some(head))))
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(stream)).into_response())
}

/// `None` once the session or the gate has stopped. The page then asks, and is told which.
async fn next_head(visit: &Visit, seen: Option<u64>) -> Option<u64> {
    if let Some(seen) = seen {
        tokio::time::sleep(SHORTEST_PAUSE).await;
        let _ = tokio::time::timeout(LONGEST_SILENCE, visit.gate().store().changed(seen)).await;
    }
    let watcher = visit.clone();
    let look = visit.gate().off_thread(move |gate| Ok((watcher.is_still_logged_in()?, gate.standing()?.head)));
    let (is_logged_in, head) = look.await.ok()?;
    is_logged_in.then(|| head.map_or(0, |head| head.seq))
}

/// The counts, what has changed about the actions in `watched`, and up to `space` newcomers to `queue`. Each of
/// `watched` is an id, followed by a dot and its stamp if it is a card's.
pub fn changes(visit: &Visit) -> Answer {
    let queue = Queue::ALL.into_iter().find(|queue| queue.name() == visit.text("queue"));
    let (frame, mut shown) = (Frame::new(visit, queue.is_some())?, Vec::new());
    let waiting = visit.gate().waiting()?;
    let mut parts: Vec<_> =
        visit.counts_among(&waiting)?.into_iter().enumerate().map(|(tab, count)| page::badge(tab, count)).collect();
    // The count alone would miss a request that comes as another is decided.
    parts.push(html! { span data-newest=(waiting.requests.last().map_or(0, |request| request.0)) {} });
    for watched in visit.text("watched").split(',').take(MAX_WATCHED) {
        let (id, stamp) = watched.split_once('.').map_or((watched, None), |(id, stamp)| (id, Some(stamp)));
        let Ok(id) = id.parse() else { continue };
        let action = match visit.key_of(id).and_then(|key| visit.gate().action(&key)) {
            // One key that was declared again must not freeze the page.
            Err(refusal) if refusal.code == Code::ActionNotRegistered => continue,
            action => action?,
        };
        let status = frame.status(&action)?;
        parts.extend([visit.status(&action, &status), status::timeline(&action)]);
        if stamp.is_some() && stamp != Some(&frame.stamp(&action, &status)?) {
            parts.extend(frame.slots(&frame.read(&action.key)?)?);
        }
        shown.push(action);
    }
    if let Some(queue) = queue {
        let (cards, rest) = queue.cards(visit, &frame, PAGE_CARDS.min(visit.required("space")?), &shown)?;
        parts.extend(cards.into_iter().chain([rest]));
    }
    Ok(Html(html! { @for part in parts { (part) } }.0).into_response())
}
