//! Artifacts, checkpoints, suggestions and riders.

use super::*;
use reqwest::Method;
use serde_json::json;
use turnkeep_tests::*;

on_every_wire! {
    async fn an_artifact_is_streamed_listed_and_downloaded(wire) {
        let site = Site::start(wire, |_| {}).await;
        site.turn(ChatRequest::message(S, "text first")).await;
        let events = site.say(S, "artifact <b>one</b> 한").await.all().await;
        let mut states = Vec::from_iter(events.iter().filter_map(|it| json!(it)["artifactChunk"]["state"].as_str().map(str::to_owned)));
        states.dedup();
        assert_eq!(states, ["STARTED", "DELTA", "CLOSED", "FINALIZED"]);

        let session = site.get(S).await.unwrap();
        let [listed] = &session.artifacts[..] else { panic!("{session:?}") };
        let view = View::from_iter(events);
        let streamed = view.artifacts().next().unwrap();
        assert_eq!((&listed.id, &listed.gcs_uri, &*listed.display_name), (&streamed.id, &streamed.uri, "a b.md"));
        assert_eq!((listed.turn_index, &*session.messages[3].role), (3, "model"));

        let download = || Api::send(site.request(Method::GET, listed.gcs_uri.strip_prefix("/v1beta/").unwrap()));
        let response = download().await.unwrap();
        assert_eq!(response.headers()["content-disposition"], "attachment; filename*=UTF-8''a%20b.md");
        assert_eq!(response.text().await.unwrap(), "<b>one</b> 한");
        site.delete(S).await.unwrap();
        refused(download().await, Code::NotFound, "no session");
    }

    async fn checkpoints_and_suggestions_are_kept_on_the_session(wire) {
        let site = Site::start(wire, |_| {}).await;
        site.turn(ChatRequest::message(S, "checkpoint first; checkpoint second; suggest more")).await;
        let listed = json!(site.list(0, "", "").await.unwrap().assistant_sessions[0]);
        assert_eq!([&listed["displayName"], &listed["sessionCheckpoint"]["userIntent"]], ["first", "second"]);
        assert_eq!(listed["userResponseSuggestions"], json!({"suggestions": ["more"]}));
        site.turn(ChatRequest::message(S, "hi")).await;
        assert_eq!(site.get(S).await.unwrap().user_response_suggestions, None);
    }

    async fn riders_and_options_survive_compaction(wire) {
        let site = Site::start(wire, |_| {}).await;
        let live = site.turn(ChatRequest::message(S, "ui u; flag; options Which?")).await;
        assert!(live.metadata.contract_related && live.parts.len() == 2);
        assert_eq!(site.attach(S).await.view().await, live);
    }
}
