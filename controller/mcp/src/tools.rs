//! What each tool does.

mod devices;
mod evidence;
mod observe;
mod tasks;

use crate::{
    arguments::Arguments,
    call::{Answer, Call},
    catalog::ToolId,
    plans::Draft,
};

pub(crate) async fn run(call: &Call<'_>, arguments: &Arguments) -> Answer {
    match arguments.tool.id {
        ToolId::ListDevices => devices::list(call).await,
        ToolId::GetCapabilities => devices::capabilities(call, arguments).await,
        ToolId::Observe => observe::observe(call, arguments).await,
        ToolId::GetLogs => devices::logs(call, arguments).await,
        ToolId::RunTask => tasks::run(call, arguments, Draft::of_run_task(arguments)).await,
        ToolId::ClickAndAssert => tasks::run(call, arguments, Draft::of_click(arguments)).await,
        ToolId::GetTask => tasks::get(call, arguments).await,
        ToolId::CancelTask => tasks::cancel(call, arguments).await,
        ToolId::GetEvidence => evidence::get(call, arguments).await,
        ToolId::Doctor => devices::doctor(call).await,
    }
}
