module delay_line #(
    parameter DATA_BITS = 16,
    parameter CYCLES = 1
) (
    input                  clock,
    input                  reset,
    input  [DATA_BITS-1:0] in,
    output [DATA_BITS-1:0] out
);
  generate
    if (CYCLES == 0) begin : direct
      assign out = in;
    end else begin : delayed
      reg [CYCLES*DATA_BITS-1:0] stages;
      always @(posedge clock) stages <= reset ? 0 : (stages << DATA_BITS) | in;
      assign out = stages[(CYCLES-1)*DATA_BITS+:DATA_BITS];
    end
  endgenerate
endmodule
