// Fetches and decodes an instruction. The strides are not part of it, so they come beside it.
module instruction_reader (
    input             clock,
    input             reset,
    input             fetch,
    input      [31:0] instruction_count,
    output reg [31:0] program_address,
    input      [31:0] program_instruction,
    input      [31:0] program_m_pad,
    input      [31:0] program_n_pad,
    output            exhausted,
    output            load_input,
    output            load_weight,
    output            gemm,
    output            drain,
    output            store,
    output     [25:0] address,
    output     [25:0] stride
);
  reg [31:0] instruction;
  reg [25:0] m_pad, n_pad;

  always @(posedge clock)
    if (reset) begin
      program_address <= 0;
      instruction <= 0;
    end else if (fetch) begin
      program_address <= program_address + 1;
      instruction <= program_instruction;
      m_pad <= program_m_pad[25:0];
      n_pad <= program_n_pad[25:0];
    end

  assign exhausted = program_address == instruction_count;
  assign load_input = instruction[31:26] == 6'b0010_01;
  assign load_weight = instruction[31:26] == 6'b0010_10;
  assign store = instruction[31:26] == 6'b0011_11;
  assign gemm = instruction[31:28] == 4'b0100;
  assign drain = instruction[31:28] == 4'b0101;
  assign address = instruction[25:0];
  assign stride = load_weight ? n_pad : m_pad;
endmodule
