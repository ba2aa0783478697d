//! Listing an app's sessions.

use super::filter::{Filter, parse_page_token};
use crate::names::check_app;
use crate::node::Node;
use crate::proto::{ListAssistantSessionsRequest, ListAssistantSessionsResponse};
use crate::session::{Session, listing};
use crate::{Action, Caller, Error};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

impl Node {
    pub async fn list(
        &self,
        caller: &Caller,
        request: ListAssistantSessionsRequest,
    ) -> Result<ListAssistantSessionsResponse, Error> {
        let app = request.parent.as_str();
        check_app(app)?;
        let size = match usize::try_from(request.page_size) {
            Ok(0) => DEFAULT_PAGE,
            Ok(size) => size.min(MAX_PAGE),
            Err(_) => return Err(Error::invalid("pageSize must not be negative")),
        };
        let (mut filter, before) =
            (Filter::parse(&request.filter)?, parse_page_token(&request.page_token)?);
        if self.authorize(caller, Action::ListAll, app).await.is_err() {
            self.authorize(caller, Action::List, app).await?;
            let asked = filter.requestor.replace(caller.requestor().to_owned());
            filter.impossible |= asked.is_some_and(|asked| asked != caller.requestor());
        }
        let mut page = ListAssistantSessionsResponse::default();
        if filter.impossible {
            return Ok(page);
        }

        let tag = listing(app, filter.requestor.as_deref(), filter.state);
        let mut rows = self.store.list(Some(tag), before, size + 1).await?;
        if rows.len() > size {
            rows.truncate(size);
            page.next_page_token = rows[size - 1].id.to_string();
        }
        let sessions = rows.into_iter().map(Session::decode).collect::<Result<Vec<_>, _>>()?;
        let leases = self.leases_for(&sessions).await?;
        for session in sessions {
            let matches = session.name.app() == app
                && filter.state.is_none_or(|state| state == session.state())
                && filter.requestor.as_ref().is_none_or(|name| *name == session.head.requestor);
            if matches && self.allows(caller, Action::Read, &session).await {
                page.assistant_sessions.push(self.describe(&session, &leases));
            }
        }
        Ok(page)
    }
}
