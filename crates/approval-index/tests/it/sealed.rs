//! An index that only the holder of a secret can write.

use approval_log::{Digest, Status, VerifyOptions};

use super::*;

fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
    let site = Site::new(&[]);
    move || Arc::new(site.sealed("owner").with_clock(clock.clone()))
}

approval_log::store_suite!(create);

impl Site {
    fn sealed(&self, secret: &str) -> FileStore {
        approval_index::attach_sealed(self.plain(), self.path("sealed"), Digest::of(secret))
    }

    /// Changes the first record, which then fails its hash.
    fn spoil_first_record(&self) {
        self.rewrite_log(|log| log.replacen("\"seq\":1,", "\"seq\":7,", 1));
    }
}

fn head(store: &FileStore) -> Result<u64, StoreError> {
    let mut seq = 0;
    store.read(&mut |ledger| seq = ledger.head().map_or(0, |head| head.seq)).map(|()| seq)
}

fn append_by_hand(site: &Site, records: &[Record]) {
    site.rewrite_log(|log| records.iter().fold(log, |log, record| log + record.line() + "\n"));
}

#[test]
fn processes_that_take_turns_and_save_behind_each_other_agree_with_the_log() {
    let (site, log) = (Site::new(&[]), model::generate(None, 1500));
    let stores = [site.sealed("owner"), site.sealed("owner"), site.plain()];
    for (turn, records) in log.chunks(100).enumerate() {
        commit(&stores[turn % 3], records);
        let reader = &stores[turn / 2 % 2];
        reader.read(&mut |ledger| model::assert_describes(ledger, &log[..(turn + 1) * 100])).unwrap();
    }
}

#[test]
fn the_older_records_are_taken_on_its_word_until_one_is_read_or_all_are_verified() {
    let log = model::generate(None, 310);
    for finds_out in [
        |store: &FileStore| drop(store.verify(VerifyOptions::new())),
        |store: &FileStore| drop(store.read(&mut |ledger| assert!(ledger.range(0, 1).is_err()))),
    ] {
        let site = Site::new(&log[..300]);
        head(&site.sealed("owner")).unwrap();
        site.spoil_first_record();
        append_by_hand(&site, &log[300..]);
        let store = site.sealed("owner");
        assert_eq!(head(&store).unwrap(), 310);
        finds_out(&store);
        assert_eq!(store.verify(VerifyOptions::new()).unwrap().status, Status::Corrupt);
        for store in [store, site.sealed("owner")] {
            assert!(matches!(head(&store), Err(StoreError::Corrupt { line: 1, .. })));
        }
    }
}

#[test]
fn an_index_made_without_the_secret_vouches_for_nothing() {
    let log = model::generate(None, 310);
    for forger in
        [|site: &Site| drop(head(&site.sealed("agent"))), |site: &Site| _ = fs::copy(site.index(), site.path("sealed"))]
    {
        let site = Site::new(&log[..300]);
        forger(&site);
        assert!(site.path("sealed").exists());
        site.spoil_first_record();
        append_by_hand(&site, &log[300..]);
        assert!(matches!(head(&site.sealed("owner")), Err(StoreError::Corrupt { line: 1, .. })));
    }
}

#[test]
fn neither_an_older_index_nor_its_rows_nor_missing_ones_hide_a_record() {
    let (log, splices) = (
        model::generate(None, 700),
        [
            "INSERT OR REPLACE INTO nodes SELECT * FROM old.nodes",
            "INSERT OR REPLACE INTO nodes SELECT * FROM old.nodes WHERE id > 0",
            "INSERT OR REPLACE INTO nodes SELECT * FROM old.nodes WHERE id > 4160",
            "DELETE FROM nodes WHERE id NOT IN (SELECT id FROM old.nodes)",
        ],
    );
    for splice in splices {
        let site = Site::new(&log[..300]);
        head(&site.sealed("owner")).unwrap();
        fs::copy(site.path("sealed"), site.path("old")).unwrap();
        commit(&site.plain(), &log[300..]);
        head(&site.sealed("owner")).unwrap();
        let attach = format!("ATTACH '{}' AS old; {splice}", site.path("old").display());
        Connection::open(site.path("sealed")).unwrap().execute_batch(&attach).unwrap();
        site.sealed("owner").read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    }
}
