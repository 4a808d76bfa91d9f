//! Each broken adapter, the check that catches it, and what that check says.

use approval_conformance::{Run, Verdict};

use crate::chat::{Flaw, case};

macro_rules! caught {
    ($($test:ident: $flaw:ident, $check:literal, $saying:literal;)*) => {$(
        #[test]
        fn $test() {
            let checked = Run::new(false).check($check, &async || Ok(case(Flaw::$flaw)?));
            assert!(matches!(&checked.verdict, Verdict::Failed(reason) if reason.contains($saying)), "{checked}");
        }
    )*};
}

caught! {
    does_nothing: DoesNothing, "one_effect", "saw no effect";
    sends_twice: SendsTwice, "one_effect", "caused 2 effects";
    sends_again_later: SendsAgainLater, "one_effect", "caused 2 effects";
    sends_other_text: SendsOtherText, "approved_content", "lacks the approved \"Zoë says";
    changes_a_number: ChangesANumber, "approved_content", "lacks the approved \"50\"";
    drops_a_recipient: DropsARecipient, "approved_content", "lacks the approved \"bob\"";
    sends_in_validate: SendsInValidate, "bad_token", "yet there was an effect";
    sends_in_describe: SendsInDescribe, "precheck_is_read_only", "`describe` caused an effect";
    sends_in_facts: SendsInFacts, "precheck_is_read_only", "`facts` caused an effect";
    states_other_facts_each_time: StatesOtherFactsEachTime, "facts", "from the payload alone";
    states_an_undeclared_cost: StatesAnUndeclaredCost, "facts", "not in its `fact_names`";
    sends_in_precheck: SendsInPrecheck, "precheck_is_read_only", "`precheck` caused an effect";
    sends_before_the_start: SendsInPrecheck, "start_before_effect", "before the start was on record";
    sends_for_each_racer: SendsInPrecheck, "racing_spends", "caused 9 effects";
    sends_in_probe: SendsInProbe, "probe_is_read_only", "`probe` caused an effect";
    sends_in_observe: SendsInObserve, "observe_is_read_only", "`observe` caused an effect";
    observes_a_foreign_class: ObservesAForeignClass, "observe_is_read_only", "does not serve";
    observes_no_id: ObservesNoId, "observe_is_read_only", "no id";
    ignores_a_refusal: IgnoresARefusal, "far_side_refusal", "reported success";
    calls_a_refusal_unknown: CallsARefusalUnknown, "far_side_refusal", "return a refused failure";
    calls_a_cut_refused: CallsACutRefused, "cut_connection", "denies an effect that happened";
    calls_a_cut_done: CallsACutDone, "cut_connection", "nothing confirmed";
    retries_a_cut: RetriesACut, "cut_connection", "caused 2 effects";
    calls_a_server_error_refused: CallsAServerErrorRefused, "server_error", "return an unknown failure";
    reads_undeclared: ReadsUndeclared, "declared_credentials", "`act` reads smtp.password";
    reads_undeclared_in_probe: ReadsUndeclaredInProbe, "declared_credentials", "`probe` reads smtp.password";
    returns_the_secret: ReturnsTheSecret, "no_secret_returned", "`act` returned the value of chat.token";
    quotes_the_secret_in_an_error: QuotesTheSecretInAnError, "no_secret_returned", "the value of chat.token";
    returns_the_secret_in_base64: ReturnsTheSecretInBase64, "no_secret_returned", "the value of chat.token";
    declares_a_secret_as_config: DeclaresASecretAsConfig, "manifest", "declare it secret";
    serves_every_class: ServesEveryClass, "wrong_class", "made-up class";
    gives_an_unloggable_reference: GivesAnUnloggableReference, "provider_reference", "cannot be logged";
    has_a_bad_name: HasABadName, "manifest", "not an adapter's name";
    refuses_the_sample: RefusesTheSample, "manifest", "`validate` refuses the sample";
    panics: Panics, "one_effect", "adapter-panicked";
    hangs: Hangs, "one_effect", "adapter-timed-out";
}
