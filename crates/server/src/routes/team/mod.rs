//! The one route that members of a team call, with their attempt's pass and no token.

mod news;

use std::{sync::Arc, time::Duration};

use axum::{Extension, Json, extract::State};
use ganger_api::Error;
use ganger_controller::{load, unavailable};
use ganger_core::{Checkpoint, Core, Denial, Job, MemberCall};
use ganger_spec::Bytes;
use ganger_task::wire::{
    CHECKPOINT_BYTES, Denied, FLAG_BYTES, Saved, TeamCall, TeamNews, TeamRequest,
};
use ganger_task_env::TaskToken;
use tokio::time::{Instant, timeout_at};

use self::news::{has_news, news};
use super::http::{Payload, Refusals, Reply};
use crate::app::App;

/// Room for a checkpoint, and for the error that says when one is too large.
pub const LARGEST_CALL: usize = 16 * CHECKPOINT_BYTES;
/// A call that waits is answered after this long, so that its caller can tell a dead controller.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// Act as a member of a team
///
/// For the `ganger-task` crate. It takes the credential that an attempt is given, and no other.
#[utoipa::path(post, path = "/v1/team", request_body = TeamRequest, responses((status = 200, body = TeamNews), Refusals))]
pub async fn member_call(
    State(app): State<Arc<App>>,
    Extension(pass): Extension<TaskToken>,
    Payload(TeamRequest { seen, call }): Payload<TeamRequest>,
) -> Reply<TeamNews> {
    let (is_load, is_join) =
        (matches!(call, TeamCall::Load), matches!(call, TeamCall::Join { .. }));
    let Some(call) = translate(call)? else {
        let has_news = move |_: &Core, job: &Job, pass: &TaskToken| has_news(job, pass, seen);
        hold(&app, &pass, has_news).await?;
        let look =
            app.driver.ask(move |it| Ok(news(job_of(it.control.core(), &pass)?, &pass, seen)));
        return Ok(Json(look.await?));
    };
    if is_join {
        hold(&app, &pass, |core, job, pass| {
            job.seat_of(pass.attempt).or(core.seat_for(pass.attempt)).is_some()
        })
        .await?;
    }
    let caller = pass.clone();
    let changed = app.driver.change_then(
        move |control, now| {
            job_of(control.core(), &caller)?;
            control.member_call(now, caller.attempt, call).err().map(tell).transpose()
        },
        move |driver, denied| {
            let job = job_of(driver.control.core(), &pass)?;
            Ok((
                job.record().id,
                job.seat_of(pass.attempt),
                TeamNews { denied, ..news(job, &pass, seen) },
            ))
        },
    );
    let (job, member, mut news) = changed.await?;
    if let Some(member) = member.filter(|_| is_load) {
        let saved =
            app.read(move |_, store| load::checkpoint(store, job, member).map_err(unavailable));
        news.checkpoint = saved.await?.map(|Checkpoint { epoch, base64 }| Saved { epoch, base64 });
    }
    Ok(Json(news))
}

fn job_of<'a>(core: &'a Core, pass: &TaskToken) -> Result<&'a Job, Error> {
    let is_its = |job: &&Job| pass.is_genuine(&job.plan().submission, job.record().id);
    let job = core.team_of(pass.attempt).ok().filter(is_its);
    job.ok_or_else(|| Error::unauthenticated("the credential is unknown, or its attempt is over"))
}

/// Waits until `is_over`, but not for long.
async fn hold(
    app: &Arc<App>,
    pass: &TaskToken,
    is_over: impl Fn(&Core, &Job, &TaskToken) -> bool + Copy + Send + 'static,
) -> Result<(), Error> {
    let (deadline, mut subscription) = (Instant::now() + LONGEST_HOLD, None);
    loop {
        let pass = pass.clone();
        let look = app.driver.ask(move |driver| {
            let job = job_of(driver.control.core(), &pass)?;
            Ok((job.record().id, is_over(driver.control.core(), job, &pass)))
        });
        match (look.await?, &mut subscription) {
            ((_, true), _) => return Ok(()),
            ((job, _), None) => subscription = Some(app.watchers.subscribe(job)),
            (_, Some(it)) => {
                if timeout_at(deadline, it.state.changed()).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
}

/// `None` for a watch, which changes nothing.
fn translate(call: TeamCall) -> Result<Option<MemberCall>, Error> {
    let too_large = |what, limit| Err(Error::invalid(format!("{what} has at most {limit}")));
    Ok(Some(match call {
        TeamCall::Watch => return Ok(None),
        TeamCall::Heartbeat | TeamCall::Load => MemberCall::Heartbeat,
        TeamCall::Join { address: text } | TeamCall::Flag { value: text, .. }
            if text.len() > FLAG_BYTES =>
        {
            return too_large("a flag or an address", format!("{FLAG_BYTES} bytes"));
        }
        TeamCall::Save(saved) if saved.base64.len() > CHECKPOINT_BYTES.div_ceil(3) * 4 => {
            return too_large("a checkpoint", Bytes(CHECKPOINT_BYTES as u64).to_string());
        }
        TeamCall::Join { address } => MemberCall::Join { address },
        TeamCall::Advance { epoch } => MemberCall::Advance(epoch),
        TeamCall::Arrive { epoch } => MemberCall::Arrive(epoch),
        TeamCall::Flag { epoch, link, value } => {
            MemberCall::Flag { epoch, link: link.parse().map_err(Error::invalid)?, value }
        }
        TeamCall::Save(Saved { epoch, base64 }) => MemberCall::Save(Checkpoint { epoch, base64 }),
        TeamCall::End { mut failure } => {
            failure.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(FLAG_BYTES)));
            MemberCall::End { failure }
        }
    }))
}

/// What a member has to reckon with comes with the news. The rest are errors.
fn tell(denial: Denial) -> Result<Denied, Error> {
    match denial {
        Denial::EpochOver => Ok(Denied::EpochOver),
        Denial::MemberDone(member) => Ok(Denied::MemberDone(member)),
        _ => Err(Error::conflict(denial)),
    }
}
