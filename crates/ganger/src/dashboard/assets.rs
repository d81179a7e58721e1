//! The dashboard's files, which are part of the binary.

use axum::{
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../dashboard/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "icon.svg",
    "style.css",
    "drawings.css",
    "actions.js",
    "api.js",
    "chart.js",
    "dom.js",
    "format.js",
    "job/graph.js",
    "job/grid.js",
    "job/logs.js",
    "job/timeline.js",
    "main.js",
    "pages/job.js",
    "pages/jobs.js",
    "pages/nodes.js",
    "pages/overview.js",
    "pages/parents.js",
    "pages/submit.js",
    "parts.js",
];

pub async fn asset(uri: Uri) -> Response {
    let path = uri.path().strip_prefix('/').filter(|path| !path.is_empty()).unwrap_or("index.html");
    let Some((_, content)) = FILES.iter().find(|(name, _)| *name == path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], *content).into_response()
}
