//! Logs, traces and metrics.

use super::flags::{LogFormat, TelemetryFlags};
use anyhow::{Context, Result};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use std::io::{IsTerminal, stderr};
use std::time::Duration;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

const COMMIT_SECONDS: [f64; 12] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.25, 1.0, 5.0];

/// Starts logging, and tracing if a collector is named. Shut the provider down to send the last spans.
pub fn start(flags: &TelemetryFlags) -> Result<Option<SdkTracerProvider>> {
    let logs = fmt::layer().with_writer(stderr);
    let logs = match flags.log_format {
        LogFormat::Text => logs.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).boxed(),
    };
    // The MCP library logs the messages that it cannot parse, and those hold users' text.
    let level =
        EnvFilter::try_new(format!("{},rmcp=off", flags.log)).context("--log cannot be read")?;
    let provider =
        flags.otlp_url.as_deref().map(provider).transpose().context("--otlp-url cannot be used")?;
    let spans = provider.as_ref().map(|provider| {
        let ours = filter_fn(|it| it.is_span() && it.target().starts_with("turnkeep"));
        tracing_opentelemetry::layer().with_tracer(provider.tracer("turnkeep")).with_filter(ours)
    });
    tracing_subscriber::registry().with(logs.with_filter(level)).with(spans).init();
    Ok(provider)
}

fn provider(url: &str) -> Result<SdkTracerProvider> {
    let endpoint =
        format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
    // Its HTTP client blocks, and must be made outside the async runtime.
    let exporter = tokio::task::block_in_place(|| {
        SpanExporter::builder().with_http().with_endpoint(endpoint).build()
    })?;
    let resource = Resource::builder().with_service_name("turnkeep").build();
    Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}

pub fn record_metrics() -> Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new().set_buckets(&COMMIT_SECONDS)?.install_recorder()?;
    // Samples pile up until they are folded into their buckets, also if nobody scrapes.
    let upkeep = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(handle)
}
