//! Who gets in, and what they can reach.

use crate::protocol::{completed, operation_of, refused};
use crate::startup::{path, refusal};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use parking_lot::Mutex;
use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};
use std::sync::Arc;
use tempfile::TempDir;
use turnkeep::proto::{GetAssistantSessionRequest, OperationCompletedEvent};
use turnkeep::*;
use turnkeep_server::{Auth, Jwt, Listener, Server};
use turnkeep_tests::*;

pub const SECRET: &str = "a secret of at least thirty-two bytes";

fn claims(changes: Value) -> Value {
    let mut claims = json!({"sub": "alice", "exp": get_current_timestamp() + 600, "iss": "us", "aud": "turnkeep"});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn signed(secret: &str, changes: Value) -> String {
    jsonwebtoken::encode(
        &Header::default(),
        &claims(changes),
        &EncodingKey::from_secret(secret.as_bytes()).unwrap(),
    )
    .unwrap()
}

pub fn token(changes: Value) -> String {
    signed(SECRET, changes)
}

async fn serve(
    jwt: Jwt,
    finish: impl FnOnce(EngineBuilder) -> EngineBuilder,
) -> (Api, Server, Puppet) {
    let (puppet, auth) = (Puppet::default(), Auth::with(jwt));
    let engine =
        finish(Engine::builder(EmbeddedStore::in_memory(), puppet.clone())).start().await.unwrap();
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), &auth).unwrap();
    let (api, server) = (
        Api::new(&format!("http://{}", listener.address().unwrap()), Wire::Sse),
        Server::new(engine, auth),
    );
    let server = server.metrics(String::new);
    tokio::spawn(listener.serve(server.clone(), std::future::pending()));
    (api, server, puppet)
}

pub async fn with_secret(
    finish: impl FnOnce(EngineBuilder) -> EngineBuilder,
) -> (Api, Server, Puppet) {
    serve(
        Jwt::with_secret(SECRET.as_bytes(), Some("us".into()), Some("turnkeep".into())).unwrap(),
        finish,
    )
    .await
}

/// All the requests that a path might take, aimed at this session, artifact and operation.
fn attempts(
    api: &Api,
    path: &str,
    name: &str,
    artifact: &str,
    operation: &str,
) -> Vec<reqwest::RequestBuilder> {
    let id = |name: &str| name.rsplit('/').next().unwrap().to_owned();
    let ids = [
        ("project", "p".into()),
        ("location", "l".into()),
        ("app", "a".into()),
        ("session", id(name)),
        ("artifact", id(artifact)),
        ("operation", id(operation)),
    ];
    let url = ids.iter().fold(format!("{}{path}", api.url), |url, (key, id)| {
        url.replace(&format!("{{{key}}}"), id)
    });
    assert!(!url.contains('{'), "teach this test the parameters of {path}");
    let mut all = Vec::new();
    if path.contains('.') {
        // In each request, field 1 is the name.
        for name in [name, operation, APP] {
            let message = GetAssistantSessionRequest { name: name.into() }.encode_to_vec();
            for rest in [&b""[..], b"\x1a\x02hi", b"\x60\x01"] {
                let frame = [
                    &[0][..],
                    &((message.len() + rest.len()) as u32).to_be_bytes(),
                    &message,
                    rest,
                ]
                .concat();
                all.push(
                    api.http.post(&url).header("content-type", "application/grpc").body(frame),
                );
            }
        }
        return all;
    }
    all.extend([Method::GET, Method::DELETE].map(|method| api.http.request(method, &url)));
    all.extend(
        [":status", ":inspect"]
            .into_iter()
            .filter(|_| path.ends_with('}'))
            .map(|verb| api.http.get(format!("{url}{verb}"))),
    );
    let chat = json!({"id": id(name), "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "hi"}]}]});
    let report = json!({"operationCompletedEvent": {"operationName": operation}});
    for body in [json!({}), json!({"message": "hi"}), json!({"attachOnly": true}), report, chat] {
        let verbs = ["", ":streamChatAiAssistant", ":cancelAssistantTurn"].into_iter();
        let verbs = verbs.filter(|verb| verb.is_empty() || path.ends_with('}'));
        all.extend(verbs.map(|verb| api.http.post(format!("{url}{verb}")).json(&body)));
    }
    all
}

#[tokio::test]
async fn every_route_wants_a_token_and_shows_nothing_of_another_users_session() {
    let (api, server, puppet) = with_secret(|engine| engine).await;
    let alice = api.with_token(&token(json!({})));
    let name = "projects/p/locations/l/apps/a/assistantSessions/s";
    let script = "checkpoint private; artifact private; operation private; gate g";
    let view = alice
        .turn(ChatRequest::message(name, script).with(ClientCapability::ClientManagedLro))
        .await;
    let (artifact, operation) = (view.artifacts().next().unwrap().uri.clone(), operation_of(&view));
    let before = alice.get(name).await.unwrap();

    let (paths, mallory) = (server.paths(), token(json!({"sub": "mallory"})));
    assert!(paths.len() > 15);
    for path in &paths {
        for request in attempts(&api, path, name, &artifact, &operation) {
            let anonymous = request.try_clone().unwrap().send().await.unwrap();
            let grpc_code = anonymous.headers().get("grpc-status");
            assert!(
                anonymous.status() == 401 || grpc_code.is_some_and(|code| code == "16"),
                "{path}"
            );
            let stranger = request.bearer_auth(&mallory).send().await.unwrap();
            assert_ne!(stranger.status(), 401);
            assert!(!stranger.text().await.unwrap().contains("private"), "{path}");
        }
    }
    assert_eq!(alice.get(name).await.unwrap(), before);

    // Another's session looks like none at all, and a live turn cannot be reached either.
    puppet.open("private");
    let report =
        OperationCompletedEvent { operation_name: operation.clone(), ..Default::default() };
    let live = alice
        .chat(ChatRequest {
            operation_completed_event: Some(report),
            ..ChatRequest::message(name, "")
        })
        .await;
    for wire in [Wire::Sse, Wire::Grpc] {
        let mallory = Api { wire, ..api.with_token(&mallory) };
        refused(mallory.get(name).await, Code::NotFound, "there is no session");
        refused(mallory.cancel(name, "").await, Code::NotFound, "there is no session");
        refused(mallory.operation(&operation).await, Code::NotFound, "there is no operation");
        refused(
            mallory.chat(ChatRequest::message(name, "hi")).await,
            Code::PermissionDenied,
            "may not",
        );
        assert_eq!(mallory.list(0, "", "requestor = alice").await.unwrap().assistant_sessions, []);
    }
    puppet.open("g");
    assert_eq!(live.unwrap().view().await.failure, None);
    for open in ["", "healthz", "readyz"] {
        Api::send(api.http.get(format!("{}/{open}", api.url))).await.unwrap();
    }
}

#[tokio::test]
async fn a_token_that_is_wrong_in_any_way_is_refused() {
    let (api, ..) = with_secret(|engine| engine).await;
    let good = token(json!({}));
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    for (token, cause) in [
        (token(json!({"exp": get_current_timestamp() - 60})), "expired"),
        (token(json!({"nbf": get_current_timestamp() + 60})), "not valid yet"),
        (token(json!({"iss": "them"})), "another issuer"),
        (token(json!({"aud": ["theirs"]})), "another audience"),
        (token(json!({"exp": null})), "`exp`"),
        (token(json!({"aud": null})), "`aud`"),
        (token(json!({"sub": null})), "`sub`"),
        (token(json!({"sub": ""})), "`sub`"),
        (signed(&SECRET.to_uppercase(), json!({})), "signature"),
        (unsigned, "not a signed JWT"),
    ] {
        refused(api.with_token(&token).list(0, "", "").await, Code::Unauthenticated, cause);
    }
    api.with_token(&good).list(0, "", "").await.unwrap();
}

#[tokio::test]
async fn an_issuers_keys_are_cached_and_follow_a_rotation() {
    let key = |id: &str| {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        let mut public = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
        let mut header = Header::new(Algorithm::ES256);
        (public.common.key_id, header.kid) = (Some(id.into()), Some(id.into()));
        (
            json!({"keys": [public]}),
            jsonwebtoken::encode(&header, &claims(json!({})), &key).unwrap(),
        )
    };
    let ((old_keys, old), (new_keys, new)) = (key("old"), key("new"));
    let issuer = Arc::new(Mutex::new((old_keys, 0)));
    let shared = issuer.clone();
    let publish = move || {
        shared.lock().1 += 1;
        std::future::ready(axum::Json(shared.lock().0.clone()))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/", axum::routing::get(publish)))
            .into_future(),
    );

    let (api, ..) =
        serve(Jwt::with_issuer_keys(&url, "us".into(), "turnkeep".into()).await.unwrap(), |it| it)
            .await;
    let passes = async |token: &str| api.with_token(token).list(0, "", "").await.is_ok();
    assert!(passes(&old).await && passes(&old).await && !passes(&token(json!({}))).await);
    assert_eq!(issuer.lock().1, 1);
    issuer.lock().0 = new_keys;
    eventually("the new key is known", async || passes(&new).await).await;
    assert!(!passes(&old).await);
    assert_eq!(issuer.lock().1, 2);
}

#[tokio::test]
async fn a_stream_ends_with_its_token_and_the_turn_goes_on() {
    let (api, _, puppet) = with_secret(|engine| engine).await;
    let expiring = token(json!({"exp": get_current_timestamp() + 3}));
    let read = async |wire, id| {
        Api { wire, ..api.with_token(&expiring) }
            .say(&session(id), "text a; gate g")
            .await
            .all()
            .await
    };
    let (sse, array, grpc) =
        tokio::join!(read(Wire::Sse, 1), read(Wire::JsonArray, 2), read(Wire::Grpc, 3));
    for events in [sse, array, grpc] {
        let last = json!(events.last());
        assert!(last["status"]["code"] == 16 && last["sequenceNumber"].is_null(), "{last}");
    }
    puppet.open("g");
    completed(&api.with_token(&token(json!({}))).attach(&session(1)).await.view().await, "a");
}

#[tokio::test]
async fn a_worker_only_delivers_results_and_the_turn_keeps_its_capabilities() {
    let (api, _, puppet) = with_secret(|engine| engine).await;
    let (alice, name) = (api.with_token(&token(json!({}))), session("s"));
    let worker = api.with_token(&token(json!({"turnkeep_role": "worker"})));
    let request = ChatRequest::message(&name, "operation x; card pay")
        .with(ClientCapability::ConfirmationCards);
    let operation_name =
        operation_of(&alice.turn(request.with(ClientCapability::ClientManagedLro)).await);
    let report = OperationCompletedEvent { operation_name, ..Default::default() };
    let report =
        ChatRequest { operation_completed_event: Some(report), ..ChatRequest::message(&name, "") };
    refused(
        worker.chat(ChatRequest { message: "and this".into(), ..report.clone() }).await,
        Code::NotFound,
        "no session",
    );
    refused(worker.chat(ChatRequest::attach(&name)).await, Code::NotFound, "no session");
    refused(worker.list(0, "", "").await, Code::PermissionDenied, "may not");
    puppet.open("x");
    for _ in 0..2 {
        let events = worker.chat(report.clone()).await.unwrap().all().await;
        assert_eq!((events.len(), events[0].sequence_number), (1, 0));
    }
    assert_eq!(
        alice
            .turn(ChatRequest::attach(&name).with(ClientCapability::ConfirmationCards))
            .await
            .cards()
            .count(),
        1
    );
}

#[tokio::test]
async fn an_embedders_authorizer_takes_the_place_of_the_default() {
    struct Auditors;
    #[async_trait]
    impl Authorizer for Auditors {
        async fn allows(&self, access: Access<'_>) -> bool {
            let audits = access.caller.requestor() == "auditor"
                && [Action::Read, Action::ListAll].contains(&access.action);
            audits || OwnerOnly.allows(access).await
        }
    }
    let (api, ..) = with_secret(|engine| engine.authorizer(Auditors)).await;
    api.with_token(&token(json!({}))).create("s", Vec::new()).await.unwrap();
    let auditor = api.with_token(&token(json!({"sub": "auditor"})));
    assert_eq!(auditor.list(0, "", "").await.unwrap().assistant_sessions[0].requestor, "alice");
    refused(auditor.delete(&session("s")).await, Code::NotFound, "no session");
}

#[tokio::test]
#[ignore = "needs OpenSSL: use tests/run"]
async fn the_binary_serves_tls_and_tokens_from_files_as_people_save_them() {
    let folder = TempDir::new().unwrap();
    let file = |name: &str| format!("{}/{name}", path(&folder));
    for name in ["server", "other"] {
        output(certificate(tool("openssl"), name).current_dir(&folder)).await;
    }
    std::fs::write(file("secret"), SECRET).unwrap();
    let config = format!(
        "jwt-issuer = 'us'\nJWT_AUDIENCE = 'turnkeep'\ndata = '{}'\nlease = '5s'",
        file("data")
    );
    std::fs::write(file("config"), config).unwrap();
    let [secret, config, chain, key, other] =
        ["secret", "config", "server.crt", "server.key", "other.key"].map(file);
    let root = reqwest::Certificate::from_pem(&std::fs::read(&chain).unwrap()).unwrap();
    let flags = [
        "--config",
        &config,
        "--jwt-secret-file",
        &secret,
        "--tls-cert",
        &chain,
        "--tls-key",
        &key,
    ];

    let originals =
        [&secret, &config, &chain, &key].map(|path| (path, std::fs::read_to_string(path).unwrap()));
    let ways: [fn(&str) -> String; 3] = [
        |it| it.trim().into(),
        |it| format!("{it}\n"),
        |it| format!("\u{feff}{it}\n").replace('\n', "\r\n"),
    ];
    for save in ways {
        originals.iter().for_each(|(path, text)| std::fs::write(path, save(text)).unwrap());
        let mut server = Process::serve(&flags).await;
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([root.clone()]).build().unwrap();
        let api = Api {
            http,
            url: server.url.replace("127.0.0.1", "localhost"),
            ..server.with_token(&token(json!({})))
        };
        assert!(api.url.starts_with("https://") && api.create("", Vec::new()).await.is_ok());
        server.stop(nix::sys::signal::Signal::SIGTERM).await;
    }
    assert!(refusal(&[&flags[..7], &[&other]].concat()).await.contains("does not fit"));
    assert!(refusal(&[&flags[..7], &[&chain]].concat()).await.contains("no unencrypted PEM key"));
    std::fs::write(&secret, "short\n").unwrap();
    assert!(refusal(&flags).await.contains("at least 32 bytes"));
}
