//! `squeue`: lists jobs.

mod fields;

use std::{cmp::Reverse, env, time::Duration};

use ganger_client::Client;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

pub use self::fields::Listed;
use self::fields::{FIELDS, NEED_SETTINGS};
use super::{
    Invocation,
    filter::{Filter, job_names},
};
use crate::{
    error::{Error, Result, verdict},
    options::getopt::Options,
    print,
    records::{self, State},
    table::{Field, Format},
    values::{Elapsed, JobName, TimeLimit, items, number},
};

pub const OPTIONS: Options = Options(&["account|A|accounts= all|a array|r clusters|M|cluster= \
    federation format|o= Format|O= help hide iterate|i= jobs|j= json=? licenses|L= local long|l me \
    name|n= noconvert nodelist|w|nodes= noheader|h only-job-state partition|p|partitions= priority|P \
    qos|q= reservation|R= sibling sort|S= start states|t= steps|s=? usage user|u|users= verbose|v \
    version|V yaml=?"]);

/// For how long a job that has ended is listed, unless it is asked for by its id.
pub const MIN_JOB_AGE: SignedDuration = SignedDuration::from_secs(300);

const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    call.refuse(&["json", "licenses", "qos", "reservation", "steps", "yaml"])?;
    let lists = call.values("jobs").chain(call.operands.iter().map(String::as_str));
    let names = job_names(lists, "Invalid job id:")?;
    let format = format(call)?;
    let client = call.client()?;
    let mut filter = Filter::read(call, &client).await?;
    filter.states.get_or_insert(if call.has("start") {
        vec![State::Pending]
    } else {
        State::LIVE.into()
    });
    let every = call.value("iterate").map(|seconds| {
        number(seconds)
            .filter(|seconds| *seconds > 0)
            .ok_or_else(|| Error::usage("Invalid --iterate specification"))
    });
    let every = every.transpose()?.map(Duration::from_secs);
    loop {
        let mut text = String::new();
        if !call.has("noheader") {
            if call.has("long") || every.is_some() {
                text += &ZonedDateTime::now().strftime("%a %b %d %H:%M:%S %Y\n").to_string();
            }
            text += &format.heading();
        }
        for listed in listing(call, &client, &names, &filter, &format).await? {
            format.add_line(&listed, &mut text);
        }
        print::out(text)?;
        let Some(every) = every else { return Ok(0) };
        tokio::time::sleep(every).await;
        if std::io::Write::write_all(&mut std::io::stdout(), b"\n").is_err() {
            return Ok(0);
        }
    }
}

fn format(call: &Invocation) -> Result<Format<Listed>> {
    let letters = match (call.value("format"), call.value("Format")) {
        (Some(letters), _) => letters.into(),
        (None, Some(names)) => return Format::of_names(names, FIELDS),
        _ if call.has("start") => START.into(),
        _ if call.has("long") => LONG.into(),
        _ => match (env::var("SQUEUE_FORMAT"), env::var("SQUEUE_FORMAT2")) {
            (Ok(letters), _) => letters,
            (_, Ok(names)) => return Format::of_names(&names, FIELDS),
            _ => DEFAULT.into(),
        },
    };
    Format::of_letters(&letters, FIELDS)
}

async fn listing(
    call: &Invocation<'_>,
    client: &Client,
    names: &[JobName],
    filter: &Filter,
    format: &Format<Listed>,
) -> Result<Vec<Listed>> {
    let mut records = if names.is_empty() {
        let mut query = filter.query();
        if query.state.is_none() {
            query.since = Some(Timestamp::now() - MIN_JOB_AGE);
        }
        records::list(client, query).await?
    } else {
        records::find(client, names).await?.of_any(names)
    };
    if records.is_empty() && names.len() == 1 {
        return Err(Error::plain(format!("slurm_load_jobs error: {}", verdict::NO_SUCH_JOB)));
    }
    records.retain(|record| filter.passes(record));

    let needs_settings = NEED_SETTINGS.iter().any(|heading| format.has(heading));
    let mut listing = Vec::with_capacity(records.len());
    for mut row in records::rows(records, call.has("array")) {
        if names.iter().any(|name| name.indexes.is_some()) {
            // The limit is the whole array's.
            row.throttle = None;
        }
        listing.push(if needs_settings {
            Listed::with_settings(client, row).await
        } else {
            Listed::new(row)
        });
    }
    let order = call.value("sort").map(String::from).or_else(|| env::var("SQUEUE_SORT").ok());
    sort(&mut listing, order.as_deref().unwrap_or("P,t,-p"))?;
    Ok(listing)
}

/// Sorts by a list of fields, of which the first counts most. A `-` before one reverses it.
fn sort(listing: &mut [Listed], order: &str) -> Result<()> {
    for item in Vec::from_iter(items(order)).into_iter().rev() {
        let field = Field::find(FIELDS, item.trim_start_matches(['+', '-']))?;
        if item.starts_with('-') {
            listing.sort_by_cached_key(|listed| Reverse(sort_key(field, listed)));
        } else {
            listing.sort_by_cached_key(|listed| sort_key(field, listed));
        }
    }
    Ok(())
}

/// Numbers, and then text.
fn sort_key(field: &Field<Listed>, listed: &Listed) -> (i64, u32, String) {
    let record = &listed.row.record;
    let number = match field.heading {
        "JOBID" => return (record.array().0 as i64, record.index().unwrap_or(0), String::new()),
        "TIME" => record.elapsed().0 as i64,
        "TIME_LIMIT" => match record.time_limit() {
            TimeLimit::Of(Elapsed(seconds)) => seconds as i64,
            TimeLimit::Unlimited => i64::MAX,
        },
        "MIN_MEMORY" => record.memory().0 as i64,
        _ => {
            let text = (field.value)(listed);
            return text.parse().map_or((0, 0, text), |number| (number, 0, String::new()));
        }
    };
    (number, 0, String::new())
}
