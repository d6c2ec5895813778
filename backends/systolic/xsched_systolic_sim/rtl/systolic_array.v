// The top of the design. The program and DRAM are outside it.
module systolic_array #(
    parameter ROWS = 4,
    parameter COLS = 4,
    parameter DEPTH = 4,
    parameter DATA_BITS = 16,
    // These follow from the four above. A STORE takes 12 cycles whatever the size, so a wide array
    // writes several columns in each of 8 cycles.
    parameter READ_WORDS = ROWS > COLS ? ROWS : COLS,
    parameter STORE_LINES = (COLS + 7) / 8
) (
    input  clock,
    input  reset,
    output done,
    output fault,  // an unknown instruction, just before program_address; the design halts

    // The program answers in the same cycle.
    input  [31:0] instruction_count,
    output [31:0] program_address,
    input  [31:0] program_instruction,
    input  [31:0] program_m_pad,
    input  [31:0] program_n_pad,

    // DRAM answers a read in the next cycle.
    output                            dram_read,
    output [                    25:0] dram_read_address,
    input  [READ_WORDS*DATA_BITS-1:0] dram_read_data,

    // If bit i of dram_write is set, line i of the data goes to the address plus i strides.
    output [               STORE_LINES-1:0] dram_write,
    output [                          25:0] dram_write_address,
    output [                          25:0] dram_write_stride,
    output [STORE_LINES*ROWS*DATA_BITS-1:0] dram_write_data
);
  localparam STEP_BITS = $clog2(ROWS + COLS + DEPTH + 12);

  wire fetch, exhausted, load_input, load_weight, gemm, drain, store, moving, arriving;
  wire [25:0] address;
  wire [STEP_BITS-1:0] line, arriving_line;
  wire [ROWS*DATA_BITS-1:0] inputs, first_column;
  wire [COLS*DATA_BITS-1:0] weights;

  instruction_reader reader (
      .clock              (clock),
      .reset              (reset),
      .fetch              (fetch),
      .instruction_count  (instruction_count),
      .program_address    (program_address),
      .program_instruction(program_instruction),
      .program_m_pad      (program_m_pad),
      .program_n_pad      (program_n_pad),
      .exhausted          (exhausted),
      .load_input         (load_input),
      .load_weight        (load_weight),
      .gemm               (gemm),
      .drain              (drain),
      .store              (store),
      .address            (address),
      .stride             (dram_write_stride)
  );

  controller #(
      .ROWS(ROWS), .COLS(COLS), .DEPTH(DEPTH), .STORE_LINES(STORE_LINES), .STEP_BITS(STEP_BITS)
  ) control (
      .clock           (clock),
      .reset           (reset),
      .exhausted       (exhausted),
      .load_input      (load_input),
      .load_weight     (load_weight),
      .gemm            (gemm),
      .drain           (drain),
      .store           (store),
      .address         (address),
      .stride          (dram_write_stride),
      .fetch           (fetch),
      .done            (done),
      .fault           (fault),
      .moving          (moving),
      .line            (line),
      .arriving        (arriving),
      .arriving_line   (arriving_line),
      .line_address    (dram_read_address),
      .arriving_address(dram_write_address)
  );

  sram_bank #(.LINE_BITS(ROWS * DATA_BITS), .LINES(DEPTH), .STEP_BITS(STEP_BITS)) input_bank (
      .clock     (clock),
      .reset     (reset),
      .write     (load_input && arriving),
      .write_line(arriving_line),
      .write_data(dram_read_data[ROWS*DATA_BITS-1:0]),
      .read      (gemm && moving),
      .read_line (line),
      .read_data (inputs)
  );

  sram_bank #(.LINE_BITS(COLS * DATA_BITS), .LINES(DEPTH), .STEP_BITS(STEP_BITS)) weight_bank (
      .clock     (clock),
      .reset     (reset),
      .write     (load_weight && arriving),
      .write_line(arriving_line),
      .write_data(dram_read_data[COLS*DATA_BITS-1:0]),
      .read      (gemm && moving),
      .read_line (line),
      .read_data (weights)
  );

  pe_grid #(.ROWS(ROWS), .COLS(COLS), .DATA_BITS(DATA_BITS)) grid (
      .clock       (clock),
      .reset       (reset),
      .drain       (drain && moving),
      .inputs      (inputs),
      .weights     (weights),
      .first_column(first_column)
  );

  sram_bank #(
      .LINE_BITS(ROWS * DATA_BITS), .LINES(COLS), .READ_LINES(STORE_LINES), .STEP_BITS(STEP_BITS)
  ) output_bank (
      .clock     (clock),
      .reset     (reset),
      .write     (drain && moving),
      .write_line(line),
      .write_data(first_column),
      .read      (store && moving),
      .read_line (line),
      .read_data (dram_write_data)
  );

  assign dram_read = (load_input || load_weight) && moving;
  genvar i;
  generate
    for (i = 0; i < STORE_LINES; i = i + 1) begin : lane
      assign dram_write[i] = store && arriving && arriving_line + i < COLS;
    end
  endgenerate
endmodule
