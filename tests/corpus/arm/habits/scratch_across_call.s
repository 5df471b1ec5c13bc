@ As with GCC's -fipa-ra, the caller keeps values in scratch registers (ip, r2, r3, q8) across a call, because it can
@ see that the callee leaves them alone. So the callee may not start to use them. n >= 1.

	.syntax	unified
	.arch	armv7-a
	.fpu	neon
	.eabi_attribute 28, 1
	.text
	.thumb
	.type	mix, %function
mix:	ldr	r0, [r1]
	mul	r0, r0, r0
	vdup.32	q9, r0
	ldr	r0, [r1, #4]
	mul	r0, r0, r0
	vdup.32	q10, r0
	vmul.i32 q0, q9, q10
	ldr	r0, [r1, #8]
	vdup.32	q9, r0
	vadd.i32 q0, q0, q9
	bx	lr
	.size	mix, .-mix

	.global	scratch_across_call
	.type	scratch_across_call, %function
scratch_across_call:
	push	{r3, lr}
	mov	ip, r0
	movs	r3, #7
	vmov.i32 q8, #0
.Leach:	bl	mix
	vadd.i32 q8, q8, q0
	adds	r1, #12
	add	r3, r3, r0
	vst1.32	{q8}, [ip]!
	subs	r2, #1
	bne	.Leach
	mov	r0, r3
	pop	{r3, pc}
	.size	scratch_across_call, .-scratch_across_call
