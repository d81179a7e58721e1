//! The route that sets real use beside what is reserved.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::Top;
use ganger_controller::view;
use ganger_engine::Measurement;

use super::http::{Refusals, Reply};
use crate::{access::Caller, term::Term};

/// Say who has what, what they really use, and who waits
///
/// On one machine it takes half a second, for which the use of CPUs is measured.
#[utoipa::path(get, path = "/v1/top", responses((status = 200, body = Top), Refusals))]
pub async fn top(State(term): State<Arc<Term>>, caller: Caller) -> Reply<Top> {
    let measurement = match term.controller.ask(|thread| Ok(thread.engine.meter())).await? {
        Some(meter) => Some(term.measurements.take(meter).await?),
        None => None,
    };
    let reserved =
        term.controller.ask(|thread| Ok(view::top(thread.controller.core(), thread.clock.now())));
    let mut top = reserved.await?;
    if let Some(measurement) = measurement {
        add_real_use(&mut top, measurement);
    }
    for process in top.gpus.iter_mut().flat_map(|gpu| &mut gpu.reading.processes) {
        caller.redact_gpu_process(process);
    }
    Ok(Json(top))
}

fn add_real_use(top: &mut Top, mut measurement: Measurement) {
    top.is_measured = true;
    for gpu in &mut top.gpus {
        gpu.reading = measurement.gpus.remove(&gpu.id).unwrap_or_default();
    }
    for running in &mut top.running {
        if let Some(used) = measurement.jobs.get(&running.holder.job.id) {
            running.uses.insert("cpu".into(), used.cpu);
            running.uses.insert("memory".into(), used.memory.0 as f64);
        }
    }
}
