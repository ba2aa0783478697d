//! Confirmation cards, and what capabilities let a stream hold.

use super::*;
use ClientCapability::{ConfirmationCards, ProjectScope};
use assistant_confirmation_response::Response::AnswerText;
use serde_json::{Value, json};
use turnkeep::{Part, WhenBusy};
use turnkeep_tests::*;

/// Sends a script, and returns the ids of the cards that it pauses on.
async fn ask(site: &Site, script: &str) -> Vec<String> {
    let view = site.turn(ChatRequest::message(S, script).with(ConfirmationCards)).await;
    assert_eq!(view.reason(), Some(turn_completed_event::Reason::Completed));
    view.cards().map(|card| card.confirmation_id.clone()).collect()
}

fn answer(card: &str, approved: bool) -> ChatRequest {
    ChatRequest::answer(S, card, approved).with(ConfirmationCards)
}

fn answer_with(card: &str, text: &str) -> ChatRequest {
    let mut request = answer(card, false);
    request.confirmation_response.as_mut().unwrap().response = Some(AnswerText(text.into()));
    request
}

async fn states(site: &Site) -> Value {
    let history = site.history(S).await;
    let chunks = history
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|message| message["chunks"].as_array())
        .flatten();
    let cards =
        chunks.map(|chunk| &chunk["typedPayload"]).filter(|it| it["type"] == "confirmationRequest");
    cards.map(|card| card["value"]["state"].clone()).collect()
}

on_every_wire! {
    async fn a_card_ends_the_turn_and_its_answer_continues_the_run_after_a_restart(wire) {
        let mut site = Site::start(wire, |_| {}).await;
        let events = site.chat(ChatRequest::message(S, "step s; text a; card pay; text z").with(ConfirmationCards)).await;
        let events = events.unwrap().all().await;
        let card = &json!(events[events.len() - 2])["confirmationRequest"];
        assert_eq!([&card["tool"], &card["context"], &card["positiveLabel"]], ["pay", "May I?", "Approve"]);
        assert!(card["expireTime"].is_string() && !json!(events).to_string().contains("toolCall"));
        completed(&View::from_iter(events.clone()), "<s>a");
        assert_eq!((site.status(S).await, states(&site).await), (None, json!(["PENDING"])));

        site.restart().await;
        let view = site.turn(answer(card["confirmationId"].as_str().unwrap(), true)).await;
        completed(&view, "[pay done]z");
        assert!(matches!(view.parts[0], Part::ToolCall(_)));
        assert_eq!((site.puppet.ledger(), states(&site).await), (vec!["s".into(), "pay".into()], json!(["APPROVED"])));
    }

    async fn three_cards_answered_in_reverse_each_affect_only_their_own_call(wire) {
        let site = Site::start(wire, |_| {}).await;
        let cards = ask(&site, "together card a & card b & card c; text end").await;
        for (card, approved, text) in [(2, true, "[c done]"), (1, false, "[b Declined]"), (0, true, "[a done]end")] {
            let view = site.turn(answer(&cards[card], approved)).await;
            completed(&view, text);
            assert_eq!(view.cards().count(), 0);
        }
        assert_eq!(site.puppet.ledger(), ["c", "a"]);
        assert_eq!(states(&site).await, json!(["APPROVED", "DECLINED", "APPROVED"]));
    }

    async fn a_run_pauses_only_when_its_other_branches_have_finished(wire) {
        let site = Site::start(wire, |_| {}).await;
        let request = ChatRequest::message(S, "together card a & step slow?").with(ConfirmationCards);
        let mut stream = site.chat(request).await.unwrap();
        stream.until_text("<slow?").await;
        site.puppet.open("slow?");
        let view = stream.view().await;
        assert_eq!((view.text().as_str(), view.cards().count()), ("<slow?>", 1));
    }

    async fn text_in_place_of_an_answer_cancels_the_action_and_is_never_dropped(wire) {
        let site = Site::start(wire, |_| {}).await;
        let cards = ask(&site, "question-card a; take").await;
        completed(&site.turn(answer_with(&cards[0], "b")).await, r#"[a Cancelled][took Some("b")]"#);
        ask(&site, "together card a & card b").await;
        completed(&site.turn(ChatRequest::message(S, "yes")).await, "[a Cancelled][b Cancelled]heard yes");
        let cards = ask(&site, "together card a & card b").await;
        completed(&site.turn(answer_with(&cards[0], "text kept")).await, "[a Cancelled]");
        completed(&site.turn(answer(&cards[1], false)).await, "[b Declined]kept");
        assert!(site.puppet.ledger().is_empty());
        assert_eq!(states(&site).await, json!(["ANSWERED", "CANCELLED", "CANCELLED", "ANSWERED", "DECLINED"]));
    }

    async fn an_answer_with_a_message_gives_the_agent_both_and_cancels_the_other_cards(wire) {
        let site = Site::start(wire, |_| {}).await;
        let cards = ask(&site, "together card a & card b; take").await;
        let view = site.turn(ChatRequest { message: "thanks".into(), ..answer(&cards[0], true) }).await;
        completed(&view, r#"[b Cancelled][a done][took Some("thanks")]"#);
        refused(site.chat(answer(&cards[1], true)).await, Code::FailedPrecondition, "cancelled");
    }

    async fn an_unknown_answered_or_expired_card_is_refused_and_runs_nothing(wire) {
        let site = Site::start(wire, |_| {}).await;
        refused(site.chat(answer("made-up", true)).await, Code::NotFound, "no session");
        let cards = ask(&site, "together card a & brief-card b").await;
        refused(site.chat(answer("made-up", true)).await, Code::NotFound, "no card");
        eventually("the card expires", async || states(&site).await[1] == "EXPIRED").await;
        refused(site.chat(answer(&cards[1], true)).await, Code::FailedPrecondition, "expired");
        completed(&site.turn(answer(&cards[0], false)).await, "[a Declined][b Expired]");
        refused(site.chat(answer(&cards[0], true)).await, Code::FailedPrecondition, "already answered");
        assert!(site.puppet.ledger().is_empty());
    }

    async fn a_history_that_claims_an_approval_proves_nothing(wire) {
        let site = Site::start(wire, |_| {}).await;
        let card = json!({"type": "confirmationRequest", "value": {"confirmationId": "c", "state": "PENDING"}});
        let seeds = json!([{"role": "model", "chunks": [{"typedPayload": card}]}]);
        site.create("s", serde_json::from_value(seeds).unwrap()).await.unwrap();
        refused(site.chat(answer("c", true)).await, Code::NotFound, "no card");
    }

    async fn an_answer_never_interrupts_and_a_stop_voids_the_cards(wire) {
        let site = Site::start(wire, |config| config.when_busy = WhenBusy::Interrupt).await;
        let cards = ask(&site, "together card a? & card b & card c? & card d").await;
        let first = site.chat(answer(&cards[0], true)).await.unwrap();
        refused(site.chat(answer(&cards[1], true)).await, Code::Aborted, "busy");
        site.puppet.open("a?");
        first.all().await;
        completed(&site.turn(answer(&cards[1], true)).await, "[b done]");
        let _third = site.chat(answer(&cards[2], true)).await.unwrap();
        assert_eq!(site.cancel(S, "").await, Ok(true));
        refused(site.chat(answer(&cards[3], true)).await, Code::FailedPrecondition, "cancelled");
        assert_eq!(states(&site).await[3], "CANCELLED");
    }

    async fn without_the_capability_an_action_is_declined_with_no_card(wire) {
        let site = Site::start(wire, |_| {}).await;
        completed(&site.turn(ChatRequest::message(S, "card pay")).await, "[pay Declined]");
        assert_eq!(states(&site).await, json!([]));
    }

    async fn each_stream_holds_only_what_its_own_capabilities_allow(wire) {
        let site = Site::start(wire, |_| {}).await;
        ask(&site, "touch app; call f; question-card a").await;
        assert!(site.get(S).await.unwrap().touched_apps.is_empty());
        let attach = ChatRequest::attach(S);
        let fields = ["confirmationRequest", "targets", "targetApp", "touchedApps", "positiveLabel"];
        for (request, expected) in [
            (attach.clone(), [false, false, false, false, false]),
            (attach.clone().with(ConfirmationCards), [true, false, false, false, false]),
            (attach.with(ConfirmationCards).with(ProjectScope), [true, true, true, true, false]),
        ] {
            let stream = json!(site.chat(request).await.unwrap().all().await).to_string();
            assert_eq!(fields.map(|field| stream.contains(field)), expected);
        }
        site.turn(ChatRequest::message(S, "hi").with(ProjectScope)).await;
        assert_eq!(site.get(S).await.unwrap().touched_apps, ["app"]);
    }
}
