//! The feeds of one node.

use crate::Feed;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use turnkeep_log::{Clock, TurnId};

/// Finds the one feed of each turn. A feed lasts as long as somebody holds it.
pub struct Hub {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) orphan_after: Duration,
    feeds: Mutex<BTreeMap<TurnId, Weak<Feed>>>,
}

impl Hub {
    /// `orphan_after` gives the deadline that snapshots carry.
    pub fn new(clock: Arc<dyn Clock>, orphan_after: Duration) -> Arc<Self> {
        Arc::new(Self { clock, orphan_after, feeds: Mutex::default() })
    }

    /// The turn's feed, which is empty if nobody held one.
    pub fn feed(self: &Arc<Self>, turn: TurnId) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        let slot = feeds.entry(turn).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let feed = Arc::new(Feed::new(self.clone(), turn));
            *slot = Arc::downgrade(&feed);
            feed
        })
    }

    /// The turn's feed, if somebody holds one.
    pub fn find(&self, turn: TurnId) -> Option<Arc<Feed>> {
        self.feeds.lock().get(&turn)?.upgrade()
    }

    /// Every feed.
    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        self.feeds.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn forget(&self, turn: TurnId) {
        let mut feeds = self.feeds.lock();
        // A new feed may have taken the slot while the old one was being dropped.
        if feeds.get(&turn).is_some_and(|feed| feed.strong_count() == 0) {
            feeds.remove(&turn);
        }
    }
}
