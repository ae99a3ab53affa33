use std::process::ExitCode;

fn main() -> ExitCode {
    fumehood::enter_cell_if_asked();
    fumehood::run_cli()
}
