//! Short ways to make the common messages.

use crate::option_questions_chunk::{self, Question};
use crate::*;

impl From<Payload> for Event {
    fn from(payload: Payload) -> Self {
        Self { event: Some(payload), ..Self::default() }
    }
}

impl ChatRequest {
    /// A request that sends `text` to the session called `name`.
    pub fn message(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), message: text.into(), ..Self::default() }
    }

    /// A request that attaches to the latest turn of the session called `name`.
    pub fn attach(name: impl Into<String>) -> Self {
        Self { name: name.into(), attach_only: true, ..Self::default() }
    }

    /// A request that approves or declines a card.
    pub fn answer(name: impl Into<String>, card: impl Into<String>, approved: bool) -> Self {
        let answer = AssistantConfirmationResponse {
            confirmation_id: card.into(),
            response: Some(assistant_confirmation_response::Response::Confirmed(approved)),
        };
        Self { name: name.into(), confirmation_response: Some(answer), ..Self::default() }
    }

    /// Declares that the client can handle `capability`.
    pub fn with(mut self, capability: ClientCapability) -> Self {
        self.client_capabilities.push(capability.into());
        self
    }
}

impl ToolCall {
    /// A call to the tool with this name.
    pub fn new(id: impl Into<String>, tool: impl Into<String>, args: serde_json::Value) -> Self {
        let tool = tool.into();
        Self {
            id: id.into(),
            display_name: tool.clone(),
            tool_identifier: Some(tool_call::ToolIdentifier::Tool(tool)),
            args: Some(Struct::from_json(args)),
            ..Self::default()
        }
    }

    /// The name of the tool, or its id within its toolset.
    pub fn tool(&self) -> &str {
        match &self.tool_identifier {
            Some(tool_call::ToolIdentifier::Tool(name)) => name,
            Some(tool_call::ToolIdentifier::ToolsetTool(tool)) => &tool.tool_id,
            None => "",
        }
    }

    /// The response to this call that carries `result`.
    pub fn response(&self, result: serde_json::Value) -> ToolResponse {
        use {tool_call::ToolIdentifier as Called, tool_response::ToolIdentifier as Answering};
        ToolResponse {
            id: self.id.clone(),
            tool_identifier: self.tool_identifier.clone().map(|tool| match tool {
                Called::Tool(name) => Answering::Tool(name),
                Called::ToolsetTool(tool) => Answering::ToolsetTool(tool),
            }),
            response: Some(Struct::from_json(result)),
            display_name: self.display_name.clone(),
            parent_tool_call_id: self.parent_tool_call_id.clone(),
            agent_name: self.agent_name.clone(),
            target_app: self.target_app.clone(),
        }
    }
}

impl Question {
    /// A question whose choices have only titles.
    pub fn new(
        text: impl Into<String>,
        titles: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let choice = |title| option_questions_chunk::Option { title, ..Default::default() };
        Self {
            question: text.into(),
            options: titles.into_iter().map(Into::into).map(choice).collect(),
        }
    }
}
