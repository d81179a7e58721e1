//! The options by which `squeue`, `sacct` and `scancel` choose jobs.

use ganger_api::ListQuery;
use ganger_client::Client;
use ganger_linux::Account;
use ganger_spec::Name;

use super::Invocation;
use crate::{
    error::{Error, Result},
    job::Label,
    records::{LIVE_STATES, Record, State},
    values::{JobName, hosts, number},
};

/// A job must pass each part of this. A list that is empty lets every job pass.
#[derive(Default)]
pub struct Filter {
    pub users: Vec<Name>,
    names: Vec<String>,
    partitions: Vec<String>,
    accounts: Vec<String>,
    hosts: Vec<String>,
    pub states: Option<Vec<State>>,
}

impl Filter {
    pub async fn read(call: &Invocation<'_>, client: &Client) -> Result<Self> {
        let mut users = Vec::new();
        for user in call.list("user") {
            let account = number(&user).and_then(|uid| Account::of_uid(uid).ok());
            users.push(Name::resembling(&account.map_or(user, |account| account.name)));
        }
        if call.has("me") {
            users.push(client.identity().await?.name);
        }
        let states = call.list("states").join(",");
        let invalid = || Error::failed(format!("Invalid job state specified: {states}"));
        Ok(Self {
            users,
            names: call.list("name").iter().map(|name| Label::cut(name).into()).collect(),
            partitions: call.list("partition"),
            accounts: call.list("account"),
            hosts: call.values("nodelist").filter_map(hosts::expand).flatten().collect(),
            states: (!states.is_empty())
                .then(|| State::parse_list(&states).ok_or_else(invalid))
                .transpose()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        let lists = [&self.names, &self.partitions, &self.accounts, &self.hosts];
        self.users.is_empty() && self.states.is_none() && lists.iter().all(|list| list.is_empty())
    }

    pub fn passes(&self, record: &Record) -> bool {
        let any = |list: &[String], test: &dyn Fn(&str) -> bool| {
            list.is_empty() || list.iter().any(|item| test(item))
        };
        (self.users.is_empty() || self.users.contains(&record.job.owner))
            && self.states.as_ref().is_none_or(|states| states.contains(&record.state))
            && any(&self.names, &|name| name == record.name())
            && any(&self.partitions, &|name| record.is_in_partition(name))
            && any(&self.accounts, &|name| record.label(Label::Account) == Some(name))
            && any(&self.hosts, &|name| record.started().is_some() && is_this_host(name))
    }

    /// As much of the filter as the server can apply.
    pub fn query(&self) -> ListQuery {
        let is_live = |states: &Vec<State>| !states.iter().any(|state| state.is_final());
        ListQuery {
            state: self.states.as_ref().is_some_and(is_live).then(|| LIVE_STATES.into()),
            owner: only(&self.users),
            search: only(&self.names),
            ..ListQuery::default()
        }
    }
}

fn only<T: Clone>(list: &[T]) -> Option<T> {
    if let [only] = list { Some(only.clone()) } else { None }
}

pub fn is_this_host(name: &str) -> bool {
    name == "localhost" || name == hosts::this_host()
}

/// Reads lists of jobs. `complaint` begins the error for a name that cannot be read.
pub fn job_names<'a>(
    lists: impl Iterator<Item = &'a str>,
    complaint: &str,
) -> Result<Vec<JobName>> {
    let read =
        |name| JobName::parse(name).ok_or_else(|| Error::failed(format!("{complaint} {name}")));
    lists.flat_map(JobName::split).map(read).collect()
}
