// Reads instruction_list.txt, stride_list.txt (m_pad, then n_pad, for each instruction) and
// data_list.txt. Runs the program, writes DRAM to output_buf.txt, and prints the cycle count.
// With +vcd, it also writes the waveforms to waves.vcd. A cycle there is 10 ns.
`timescale 1ns / 1ns
module testbench;
  parameter ROWS = 4;
  parameter COLS = 4;
  parameter DEPTH = 4;
  parameter DATA_BITS = 16;
  parameter DRAM_WORDS = 128;
  parameter INSTRUCTIONS = 8;
  localparam READ_WORDS = ROWS > COLS ? ROWS : COLS;
  localparam STORE_LINES = (COLS + 7) / 8;

  reg [31:0] instructions[0:INSTRUCTIONS];
  reg [31:0] strides[0:2*INSTRUCTIONS+1];
  reg [DATA_BITS-1:0] dram[0:DRAM_WORDS-1];

  reg clock = 0, reset = 1;
  reg [READ_WORDS*DATA_BITS-1:0] read_data;
  wire done, fault, read;
  wire [31:0] instruction_count = INSTRUCTIONS;
  wire [31:0] program_address;
  wire [25:0] read_address, write_address, write_stride;
  wire [STORE_LINES-1:0] write;
  wire [STORE_LINES*ROWS*DATA_BITS-1:0] write_data;

  systolic_array #(.ROWS(ROWS), .COLS(COLS), .DEPTH(DEPTH), .DATA_BITS(DATA_BITS)) array (
      .clock              (clock),
      .reset              (reset),
      .done               (done),
      .fault              (fault),
      .instruction_count  (instruction_count),
      .program_address    (program_address),
      .program_instruction(instructions[program_address]),
      .program_m_pad      (strides[2*program_address]),
      .program_n_pad      (strides[2*program_address+1]),
      .dram_read          (read),
      .dram_read_address  (read_address),
      .dram_read_data     (read_data),
      .dram_write         (write),
      .dram_write_address (write_address),
      .dram_write_stride  (write_stride),
      .dram_write_data    (write_data)
  );

  integer line, word;
  always @(posedge clock) begin
    if (read)
      for (word = 0; word < READ_WORDS; word = word + 1)
        read_data[word*DATA_BITS+:DATA_BITS] <= dram[read_address+word];
    for (line = 0; line < STORE_LINES; line = line + 1)
      if (write[line])
        for (word = 0; word < ROWS; word = word + 1)
          dram[write_address+line*write_stride+word] <=
              write_data[(line*ROWS+word)*DATA_BITS+:DATA_BITS];
  end

  task tick;
    begin
      #5 clock = 1;
      #5 clock = 0;
    end
  endtask

  reg [63:0] cycles;
  initial begin
    if (INSTRUCTIONS > 0) begin
      $readmemb("instruction_list.txt", instructions, 0, INSTRUCTIONS - 1);
      $readmemb("stride_list.txt", strides, 0, 2 * INSTRUCTIONS - 1);
    end
    $readmemb("data_list.txt", dram);
    if ($test$plusargs("vcd")) begin
      $dumpfile("waves.vcd");
      $dumpvars(0, cycles, array);
    end
    tick;
    reset = 0;
    for (cycles = 0; !done && !fault; cycles = cycles + 1) tick;
    $writememb("output_buf.txt", dram);
    if (fault) $display("fault in instruction %0d", program_address - 1);
    else $display("cycles %0d", cycles);
    $finish;
  end
endmodule
