//! Bounds on how many turns and tails a node and a user have.

use crate::{Caller, Code, Error};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Counts one kind of thing, in all and by requestor.
pub struct Quota {
    what: &'static str,
    for_node: usize,
    for_user: usize,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    all: usize,
    users: BTreeMap<Box<str>, usize>,
}

/// One unit of a [`Quota`], given back when it is dropped.
pub struct Permit {
    quota: Arc<Quota>,
    user: Option<Box<str>>,
}

impl Quota {
    pub fn new(what: &'static str, for_node: usize, for_user: usize) -> Arc<Self> {
        Arc::new(Self { what, for_node, for_user, counts: Mutex::default() })
    }

    pub fn taken(&self) -> usize {
        self.counts.lock().all
    }

    /// Without a caller, only the node's limit applies.
    pub fn take(self: &Arc<Self>, caller: Option<&Caller>) -> Result<Permit, Error> {
        let user = caller.filter(|caller| !caller.is_local()).map(Caller::requestor);
        let reached = |limit, whose| {
            let message = format!("the limit of {limit} {} for one {whose} is reached", self.what);
            Err(Error::new(Code::ResourceExhausted, message))
        };
        let mut counts = self.counts.lock();
        if counts.all >= self.for_node {
            return reached(self.for_node, "node");
        }
        if let Some(user) = user {
            if counts.users.get(user).copied().unwrap_or(0) >= self.for_user {
                return reached(self.for_user, "user");
            }
            *counts.users.entry(user.into()).or_default() += 1;
        }
        counts.all += 1;
        Ok(Permit { quota: self.clone(), user: user.map(Box::from) })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.quota.counts.lock();
        counts.all -= 1;
        if let Some(user) = &self.user
            && let Some(count) = counts.users.get_mut(user)
        {
            *count -= 1;
            if *count == 0 {
                counts.users.remove(user);
            }
        }
    }
}
