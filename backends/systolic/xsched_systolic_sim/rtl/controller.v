// Runs one instruction at a time. Step 0 fetches it. From step 1, each step starts to move one
// line, which arrives in the next. It then waits out the instruction's fixed time, which for a GEMM
// lets the last operands reach the far corner.
module controller #(
    parameter ROWS = 4,
    parameter COLS = 4,
    parameter DEPTH = 4,
    parameter STORE_LINES = 1,
    parameter STEP_BITS = 8
) (
    input                      clock,
    input                      reset,
    input                      exhausted,
    input                      load_input,
    input                      load_weight,
    input                      gemm,
    input                      drain,
    input                      store,
    input      [         25:0] address,
    input      [         25:0] stride,
    output                     fetch,
    output                     done,
    output                     fault,
    output                     moving,
    output     [STEP_BITS-1:0] line,
    output reg                 arriving,
    output reg [STEP_BITS-1:0] arriving_line,
    output     [         25:0] line_address,
    output reg [         25:0] arriving_address
);
  localparam LOAD_CYCLES = DEPTH + ROWS + 3;
  localparam GEMM_CYCLES = ROWS + COLS + DEPTH + 2;
  localparam DRAIN_CYCLES = ROWS + COLS + 2;
  localparam STORE_CYCLES = 12;
  localparam STORE_MOVES = (COLS + STORE_LINES - 1) / STORE_LINES;

  reg [STEP_BITS-1:0] step;
  reg [25:0] offset;
  wire load = load_input || load_weight;
  wire [STEP_BITS-1:0] cycles =
      load ? LOAD_CYCLES : gemm ? GEMM_CYCLES : drain ? DRAIN_CYCLES : STORE_CYCLES;
  wire [STEP_BITS-1:0] moves = store ? STORE_MOVES : drain ? COLS : DEPTH;

  assign fetch = step == 0 && !exhausted;
  assign done = step == 0 && exhausted;
  assign fault = step != 0 && !(load || gemm || drain || store);
  assign moving = step != 0 && step <= moves && !fault;
  assign line = store ? (step - 1) * STORE_LINES : step - 1;
  assign line_address = address + offset;

  always @(posedge clock) begin
    if (reset) step <= 0;
    else if (!done && !fault) step <= step == cycles - 1 ? 0 : step + 1;
    offset <= moving ? offset + (store ? stride * STORE_LINES : stride) : 0;
    arriving <= !reset && moving;
    arriving_line <= line;
    arriving_address <= line_address;
  end
endmodule
