//! A typed adapter and its tests, which need no crate but `approval-core` and `approval-conformance`.

use std::sync::{Arc, Mutex};

use approval_conformance::Case;
use approval_core::typed::{Typed, TypedAdapter, payload};
use approval_core::{Approved, Failure, Receipt, async_trait, json};

payload! {
    struct Entry {
        text: String,
    }
}

struct Journal(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl TypedAdapter for Journal {
    type Payload = Entry;
    const NAME: &str = "journal";
    const CLASS: &str = "record.write";

    async fn act(&self, entry: Entry, _: &Approved) -> Result<Receipt, Failure> {
        self.0.lock().unwrap().push(entry.text);
        Ok(Receipt::default())
    }
}

approval_conformance::tests!({
    let entries = Arc::new(Mutex::new(Vec::new()));
    Case::new(Typed::new(Journal(Arc::clone(&entries))), json!({"text": "We shipped."}))
        .far_side(move || Ok(entries.lock().unwrap().clone()))
});
