//! The console's files, which are built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing but these files may run or load, whatever a model writes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),*) => { [$((concat!("/console/", $name), include_str!(concat!("../console/", $name)))),*] };
}

pub fn router() -> Router {
    let files = files![
        "api.js",
        "chat.js",
        "dom.js",
        "fold.js",
        "icon.svg",
        "main.js",
        "markdown.js",
        "parts.js",
        "sessions.js",
        "style.css",
        "timeline.js"
    ];
    let files = files.into_iter().chain([("/", include_str!("../console/index.html"))]);
    files.fold(Router::new(), |router, (path, content)| {
        let content_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, content)))
    })
}
